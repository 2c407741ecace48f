/* A change to a parent's column reaches its children, so theirs is then only implied. */
#include "schema/columns.h"

#include "schema/settings.h"

enum { FIRST_WITH_SET_EXPRESSION = 17, FIRST_WITH_NAMED_NOT_NULL = 18 };

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define EACH_COLUMN(column, d)                                                                                         \
    for (subject column = {d, NULL, draft_parts((d)->actual)};                                                         \
         column.actual < draft_parts((d)->actual) + (d)->actual->part_count; column.actual++)                          \
        if (column.actual->number && (column.wanted = object_part_numbered((d)->after, column.actual->number), true))
// NOLINTEND(bugprone-macro-parentheses)

static void set(ddl_plan *p, subject column, const char *trait, const char *value)
{
    draft_set(&p->diff->memory, &column.actual->traits, trait, value);
}

static void take(ddl_plan *p, subject column, const char *trait)
{
    set(p, column, trait, part_trait(column.wanted, trait));
}

static bool has_changed(const cf_object *basis, subject column, const char *trait)
{
    const cf_part *earlier = object_part_numbered(basis, column.wanted->number);

    return earlier && trait_changed(earlier->traits, column.wanted->traits, trait);
}

static unsigned if_inherited(subject column)
{
    return part_trait(column.actual, "inherited") && ddl_has_parents(column.of) ? DDL_IMPLIED : 0;
}

static bool is_partitioned(const object_diff *d)
{
    return object_trait(d->actual, "partition_key");
}

static bool is_partition(const object_diff *d)
{
    return object_trait(d->actual, "bound");
}

static bool names_not_null(const ddl_plan *p, subject column)
{
    return column.of->level == FOLLOW_ALL && p->diff->options->target_version >= FIRST_WITH_NAMED_NOT_NULL &&
           part_trait(column.wanted, "not_null_name");
}

/* Where a child must be like its parent, the parent cannot be altered alone. */
static const char *only(const ddl_plan *p, const object_diff *d)
{
    return is_partitioned(d) || p->diff->options->target_version >= FIRST_WITH_NAMED_NOT_NULL ? "" : "ONLY ";
}

static bool differs_in(const ddl_plan *p, subject column, const char *trait)
{
    bool same = same_names(part_trait(column.actual, trait), part_trait(column.wanted, trait));

    if (p->diff->again)
        return !same && (column.of->level == FOLLOW_ALL || has_changed(column.of->previous, column, trait));
    return has_changed(column.of->previous, column, trait) && (!same || p->moves_types);
}

static bool needs_retyping(const ddl_plan *p, subject column)
{
    return differs_in(p, column, "type") || differs_in(p, column, "collation");
}

static void refuse_if_shared(ddl_plan *p, ddl_statement *statement, subject column)
{
    if (column.of->shared)
        statement->refusal =
            ddl_text(p, column, "its target holds the rows of other tables too, so column %c stays as it is");
}

static void drop_not_null(ddl_plan *p, subject column)
{
    ddl_add(p, column, 0, "ALTER TABLE %s%Q ALTER %c DROP NOT NULL", only(p, column.of));
    set(p, column, "not_null", NULL);
    set(p, column, "not_null_name", NULL);
}

/* A server may print another text than it was given, so the target's counts only if nothing else tells. */
static bool has_other_expression(const ddl_plan *p, subject column)
{
    const char *wanted = part_trait(column.wanted, "generated");
    const char *earlier = part_trait(object_part_numbered(column.of->previous, column.wanted->number), "generated");
    bool differs = !same_text(part_trait(column.actual, "generated"), wanted) ||
                   !part_trait(column.actual, "virtual") != !part_trait(column.wanted, "virtual");

    /* Format 1 says only that there is one. */
    if (!wanted || !*wanted)
        return !wanted;
    if (p->diff->again && column.of->has_new_code)
        return false;
    if (earlier && *earlier)
        return differs && !same_text(earlier, wanted) && has_changed(column.of->previous, column, "generated");
    return differs && !p->renames;
}

static bool can_set_expression(const ddl_plan *p, subject column)
{
    return part_trait(column.wanted, "generated") &&
           (part_trait(column.actual, "virtual") ||
            (column.of->level == FOLLOW_ALL && p->diff->options->target_version >= FIRST_WITH_SET_EXPRESSION));
}

static void loosen_column(ddl_plan *p, subject column)
{
    const object_diff *d = column.of;
    bool is_not_null = part_trait(column.actual, "not_null") || part_trait(column.actual, "not_null_name");

    if (part_trait(column.actual, "default") && needs_retyping(p, column)) {
        ddl_add(p, column, 0, "ALTER TABLE ONLY %Q ALTER %c DROP DEFAULT");
        set(p, column, "own_default", d->level == FOLLOW_TABLES ? part_trait(column.actual, "default") : NULL);
        set(p, column, "default", NULL);
    }
    if (is_not_null && !part_trait(column.wanted, "not_null") && !names_not_null(p, column) &&
        (d->level == FOLLOW_ALL || has_changed(d->previous, column, "not_null"))) {
        if (part_trait(column.actual, "identity") && d->level == FOLLOW_TABLES)
            ddl_add(p, column, 0, "ALTER TABLE %Q ALTER %c DROP IDENTITY IF EXISTS");
        drop_not_null(p, column);
    }

    /* As a plain column, it takes the source's values. */
    if (part_trait(column.actual, "generated") && has_other_expression(p, column) && !can_set_expression(p, column)) {
        ddl_add(p, column, DDL_MEANING | (p->diff->again ? 0 : if_inherited(column)),
                "ALTER TABLE %Q ALTER %c DROP EXPRESSION");
        set(p, column, "generated", NULL);
    }
}

static bool is_dropped(subject column)
{
    return !column.wanted && object_part_numbered(column.of->previous, column.actual->number);
}

static bool really_drops(const ddl_plan *p, const object_diff *d)
{
    return !diff_is(d, KIND_TABLE) || (p->diff->options->drops && !d->shared);
}

void columns_loosen(ddl_plan *p, object_diff *d)
{
    EACH_COLUMN (column, d) {
        if (column.wanted)
            loosen_column(p, column);
        else if (is_dropped(column) && !really_drops(p, d) && part_trait(column.actual, "not_null") &&
                 !part_trait(column.actual, "identity"))
            drop_not_null(p, column);
    }
}

static bool drop_column(ddl_plan *p, subject column)
{
    object_diff *d = column.of;
    bool is_table = diff_is(d, KIND_TABLE);

    if (!column.actual->number || !is_dropped(column))
        return false;

    /* Each child of inheritance has a statement of its own, since it may keep the column. */
    ddl_add(p, column, (is_table ? 0 : DDL_MEANING) | (is_partition(d) ? DDL_IMPLIED : 0), "ALTER %K %s%Q DROP %P %c%s",
            is_table && !is_partitioned(d) ? "ONLY " : "", d->cascades ? " CASCADE" : "");
    ddl_note_altered(p, column, IS_DROPPED);
    return true;
}

/* Generated ones go first, since they may use the others. */
void columns_drop(ddl_plan *p, object_diff *d)
{
    cf_part *parts = draft_parts(d->actual);

    for (int generated = 1; really_drops(p, d) && generated >= 0; generated--) {
        int count = 0;

        for (int i = 0; i < d->actual->part_count; i++)
            if ((generated && !part_trait(&parts[i], "generated")) ||
                !drop_column(p, (subject){d, object_part_numbered(d->after, parts[i].number), &parts[i]}))
                parts[count++] = parts[i];
        d->actual->part_count = count;
    }
}

static bool has_expression(subject column)
{
    return part_trait(column.wanted, "virtual") ||
           (column.of->level == FOLLOW_ALL && part_trait(column.wanted, "generated"));
}

const char *column_definition(ddl_plan *p, subject column, bool with_not_null)
{
    const char *generation = !has_expression(column)
                                 ? ""
                                 : ddl_text(p, column, " GENERATED ALWAYS AS ({generated}) %s",
                                            part_trait(column.wanted, "virtual") ? "VIRTUAL" : "STORED");
    bool not_null = with_not_null && part_trait(column.wanted, "not_null");
    bool is_named = not_null && names_not_null(p, column);

    *column.actual = *column.wanted;
    settings_clear(p, column.of, &column.actual->traits, true);
    set(p, column, "identity", NULL);
    set(p, column, "generated", *generation ? part_trait(column.wanted, "generated") : NULL);
    set(p, column, "not_null", not_null ? "t" : NULL);
    set(p, column, "not_null_name", is_named ? part_trait(column.wanted, "not_null_name") : NULL);
    return ddl_text(p, column, "%c {type}[ COLLATE {collation}]%s%s", generation,
                    is_named   ? ddl_text(p, column, " CONSTRAINT {not_null_name} NOT NULL[{not_null_manner}]")
                    : not_null ? " NOT NULL"
                               : "");
}

const char *column_own_not_null(ddl_plan *p, subject column)
{
    if (!names_not_null(p, column) || !part_trait(column.wanted, "not_null") ||
        part_trait(column.wanted, "not_null_inherited"))
        return NULL;
    take(p, column, "not_null");
    take(p, column, "not_null_name");
    return ddl_text(p, column, "CONSTRAINT {not_null_name} NOT NULL %c[{not_null_manner}]");
}

void column_judge(const ddl_plan *p, ddl_statement *statement, subject column)
{
    if (!has_expression(column))
        return;
    statement->flags |= ddl_code_flags(column.of);
    column.of->has_new_code = true;
    if (column.of->level == FOLLOW_TABLES)
        statement->refusal = "it has a virtual column";
    if (part_trait(column.wanted, "virtual") && p->diff->options->target_version < FIRST_WITH_NAMED_NOT_NULL)
        statement->refusal = "it has a virtual column, which takes PostgreSQL 18";
}

/* The parent's column, if a statement has just added it. */
static const cf_part *added_to_parent(const ddl_plan *p, subject column)
{
    const object_diff *d = column.of;

    for (int i = 0; part_trait(column.wanted, "inherited") && ddl_has_parents(d) && i < d->after->need_count; i++) {
        const object_diff *parent = diff_needed(p->diff, d, &d->after->needs[i]);
        const cf_part *part =
            parent && diff_is(parent, KIND_TABLE) ? object_part_named(parent->actual, column.wanted->name) : NULL;

        if (part_trait(part, "just_added"))
            return part;
    }
    return NULL;
}

bool type_may_have_default(const cf_part *column)
{
    const char *type = part_trait(column, "type");

    return type && strchr(type, '.') && strcmp(type, "pg_catalog.text") != 0;
}

static void add_column(ddl_plan *p, object_diff *d, const cf_part *wanted)
{
    subject column = {d, wanted, &draft_parts(d->actual)[d->actual->part_count++]};
    const cf_part *parents = added_to_parent(p, column);
    const char *definition = column_definition(p, column, false);
    const char *value = has_expression(column) ? NULL : part_trait(wanted, "added");

    bool has_default = value || (diff_is(d, KIND_TABLE) && !has_expression(column) && type_may_have_default(wanted));
    unsigned implied = parents ? DDL_IMPLIED : 0;
    ddl_statement *addition = ddl_add(p, column, DDL_MEANING | implied, "ALTER %K %Q ADD %P %s%s", definition,
                                      has_default ? ddl_text(p, column, " DEFAULT %s", value) : "");

    addition->new_part = wanted->name;
    column_judge(p, addition, column);
    if (value)
        refuse_if_shared(p, addition, column);
    if (has_default)
        ddl_add(p, column, implied, "ALTER TABLE %Q ALTER %c DROP DEFAULT");
    if (parents && !is_partitioned(d) && !has_expression(column) && d->table &&
        !same_text(part_trait(parents, "added"), value))
        ddl_add(p, column, DDL_MEANING | DDL_ROWS | DDL_SCANS, "UPDATE ONLY %Q SET %c = %s", value);
    set(p, column, "just_added", "t");
    set(p, column, "added", parents ? part_trait(parents, "added") : value);
    set(p, column, "inherited", parents ? "t" : NULL);
}

/* Either the values print the same as before, or a rewrite follows and the table is empty. */
static void retype(ddl_plan *p, subject column)
{
    const char *cast = part_trait(column.wanted, "cast");
    bool converts = diff_is(column.of, KIND_TABLE) && !part_trait(column.actual, "generated") && !same_text(cast, "");
    const char *using = converts ? ddl_text(p, column, " USING %c%s{type}", cast ? cast : "::pg_catalog.text::") : "";

    refuse_if_shared(
        p,
        ddl_add(p, column,
                if_inherited(column) | (part_trait(column.wanted, "keeps_meaning") ? 0 : DDL_MEANING) | DDL_SCANS,
                "ALTER %K %Q ALTER %P %c TYPE {type}[ COLLATE {collation}]%s", using),
        column);
    ddl_note_altered(p, column, IS_RETYPED);
    take(p, column, "type");
    take(p, column, "collation");
    set(p, column, "storage", NULL);
    set(p, column, "compression", NULL);
}

static void set_expression(ddl_plan *p, subject column)
{
    column_judge(p, ddl_add(p, column, DDL_MEANING, "ALTER TABLE %Q ALTER %c SET EXPRESSION AS ({generated})"), column);
    take(p, column, "generated");
}

/* A value of the type has its attributes by position. */
static void check_order(ddl_plan *p, object_diff *d)
{
    bool same = d->actual->part_count == d->after->part_count;

    for (int i = 0; same && i < d->after->part_count; i++)
        same = d->actual->parts[i].number == d->after->parts[i].number;
    if (!same)
        ddl_add(p, WHOLE(d), DDL_MEANING, "ALTER TYPE %Q RENAME TO %i",
                ddl_name_aside(p, d->actual->name, d->actual->oid))
            ->refusal = "it has other attributes on the target, or has them in another order";
}

void columns_alter(ddl_plan *p, object_diff *d)
{
    EACH_COLUMN (column, d)
        if (column.wanted && needs_retyping(p, column))
            retype(p, column);
    for (int i = 0; i < d->after->part_count; i++)
        if (!object_part_numbered(d->actual, d->after->parts[i].number))
            add_column(p, d, &d->after->parts[i]);
    EACH_COLUMN (column, d)
        if (column.wanted && part_trait(column.actual, "generated") && can_set_expression(p, column) &&
            has_other_expression(p, column))
            set_expression(p, column);
    if (diff_is(d, KIND_COMPOSITE))
        check_order(p, d);
}

/* The target's own default may not suit the new type. */
void columns_restore_defaults(ddl_plan *p, object_diff *d)
{
    EACH_COLUMN (column, d) {
        if (part_trait(column.actual, "own_default"))
            ddl_add(p, column, DDL_OPTIONAL | DDL_HAS_CODE, "ALTER TABLE ONLY %Q ALTER %c SET DEFAULT <own_default>");
        set(p, column, "own_default", NULL);
        set(p, column, "just_added", NULL);
    }
}

static void follow_named_not_null(ddl_plan *p, subject column)
{
    const char *name = part_trait(column.actual, "not_null_name");
    bool inherits = part_trait(column.wanted, "not_null_inherited") && ddl_has_parents(column.of);
    const char *manner = part_trait(column.wanted, "not_null_manner");
    const char *old_manner = part_trait(column.actual, "not_null_manner");
    bool stays_alone = manner && strstr(manner, "NO INHERIT");

    if (inherits)
        return;
    if (!name)
        ddl_add(p, column, 0, "ALTER TABLE %Q ADD CONSTRAINT {not_null_name} NOT NULL %c[{not_null_manner}]");
    else if (!same_text(name, part_trait(column.wanted, "not_null_name")) && !p->diff->again)
        ddl_add(p, column, DDL_OPTIONAL, "ALTER TABLE %Q RENAME CONSTRAINT <not_null_name> TO {not_null_name}");
    if (name && stays_alone != (old_manner && strstr(old_manner, "NO INHERIT")))
        ddl_add(p, column, 0, "ALTER TABLE %Q ALTER CONSTRAINT {not_null_name} %s",
                stays_alone ? "NO INHERIT" : "INHERIT");
    if (name && part_trait(column.wanted, "not_null") && part_trait(column.actual, "not_null_inherited") &&
        !is_partition(column.of) && !p->diff->again)
        ddl_add(p, column, 0, "ALTER TABLE %Q ALTER %c SET NOT NULL");
    if (name && part_trait(column.wanted, "not_null") && !part_trait(column.actual, "not_null"))
        ddl_add(p, column, 0, "ALTER TABLE %Q VALIDATE CONSTRAINT {not_null_name}");
    take(p, column, "not_null_name");
    take(p, column, "not_null_manner");
    take(p, column, "not_null");
}

static void tighten_column(ddl_plan *p, subject column)
{
    const object_diff *d = column.of;
    bool is_owed = d->level == FOLLOW_ALL || d->is_new || has_changed(d->before, column, "not_null") ||
                   has_changed(d->previous, column, "not_null") ||
                   (d->before && !d->shared && !object_part_numbered(d->before, column.wanted->number));
    const char *identity = part_trait(column.actual, "identity");

    if (names_not_null(p, column)) {
        follow_named_not_null(p, column);
    } else if (is_owed && part_trait(column.wanted, "not_null") && !part_trait(column.actual, "not_null")) {
        ddl_add(p, column, 0, "ALTER TABLE %s%Q ALTER %c SET NOT NULL", only(p, d));
        take(p, column, "not_null");
    }
    if (d->level == FOLLOW_ALL && !is_partition(d) && identity && part_trait(column.wanted, "identity") &&
        !same_text(identity, part_trait(column.wanted, "identity"))) {
        ddl_add(p, column, 0, "ALTER TABLE %Q ALTER %c SET GENERATED {identity}");
        take(p, column, "identity");
    }
}

void columns_tighten(ddl_plan *p, object_diff *d)
{
    EACH_COLUMN (column, d)
        if (column.wanted)
            tighten_column(p, column);
}
