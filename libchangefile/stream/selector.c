/* What a selector takes. */
#include "stream/selector.h"

#include "codec/change.h"
#include "codec/object.h"
#include "codec/table.h"

static bool part_matches(cf_selector *s, const name_pattern *part, const cf_table *table, const char *name)
{
    return name_matches(part, charset_to_utf8(&s->names, table->encoding, span_of(name)));
}

/* Whether the first `count` parts name the table or one of its ancestors. */
static bool names_table(cf_selector *s, pattern *p, int count, const cf_table *table)
{
    for (int i = -1; i < table->ancestor_count; i++) {
        const char *schema = i < 0 ? table->schema : table->ancestors[i].schema;
        const char *name = i < 0 ? table->name : table->ancestors[i].name;

        if (part_matches(s, &p->parts[count - 1], table, name) &&
            (count == 1 || part_matches(s, p->parts, table, schema))) {
            p->matched = true;
            return true;
        }
    }
    return false;
}

static bool listed(cf_selector *s, buffer *list, int trailing_parts, const cf_table *table)
{
    bool found = false;

    for (size_t i = 0; i < BUFFER_COUNT(list, pattern); i++) {
        pattern *p = &BUFFER_ITEMS(list, pattern)[i];
        found |= names_table(s, p, p->part_count - trailing_parts, table);
    }
    return found;
}

bool selector_takes_name(cf_selector *s, const cf_table *table)
{
    bool included = s->tables.size == 0 || listed(s, &s->tables, 0, table);

    return !listed(s, &s->excluded_tables, 0, table) && included &&
           (!s->former || selector_takes_name(s->former, table));
}

bool selector_note_table(cf_selector *s, const cf_table *table)
{
    return listed(s, &s->excluded_columns, 1, table);
}

bool selector_takes_table(cf_selector *s, const cf_table *table)
{
    bool taken = selector_takes_name(s, table);

    for (size_t i = 0; taken && i < BUFFER_COUNT(&s->conditions, condition); i++)
        taken = condition_column(&BUFFER_ITEMS(&s->conditions, condition)[i], table, &s->names) >= 0;
    for (size_t i = 0; taken && !s->refused && i < BUFFER_COUNT(&s->conditions, condition); i++) {
        condition *c = &BUFFER_ITEMS(&s->conditions, condition)[i];

        s->refused = condition_meet(c, &s->names) ? NULL : c;
    }
    return taken;
}

bool selector_finish(const cf_selector *s, cf_error *error)
{
    bool sound = selector_check(s, error);

    for (size_t i = 0; sound && i < BUFFER_COUNT(&s->conditions, condition); i++)
        sound = condition_finish(&BUFFER_ITEMS(&s->conditions, condition)[i], error);
    return sound;
}

static bool mark_columns(cf_selector *s, const pattern *p, const cf_table *table, bool *excluded, cf_error *error)
{
    bool found = false;

    for (int i = 0; i < table->column_count; i++)
        if (part_matches(s, &p->parts[p->part_count - 1], table, table->columns[i].name))
            found = excluded[i] = true;
    if (found || !error)
        return true;
    fail(error, CF_ERROR_REFUSED, "exclude-columns entry \"%s\" matches no column of table \"%s.%s\"", p->text,
         table->schema, table->name);
    return with_hint(error, "Correct the entry. If the column was renamed, give both names, as in TABLE.OLD|NEW.");
}

bool selector_mark_columns(cf_selector *s, const cf_table *table, bool *excluded, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->excluded_columns, pattern); i++) {
        pattern *p = &BUFFER_ITEMS(&s->excluded_columns, pattern)[i];

        if (names_table(s, p, p->part_count - 1, table) && !mark_columns(s, p, table, excluded, error))
            return false;
    }
    return !s->former || selector_mark_columns(s->former, table, excluded, NULL);
}

/* A column that has been excluded once stays so, whatever it or its table is called later. */
static void hold_columns(cf_selector *s, cf_table *description, bool *excluded)
{
    cf_error ignored;

    description->excluded = s->held_numbers;
    description->excluded_count = 0;
    for (int i = 0; i < description->column_count; i++) {
        uint64_t key = held_column(description->oid, description->columns[i].number);

        if (!excluded[i] && !map_get(&s->held, key))
            continue;
        excluded[i] = true;
        s->memory.failed |= !map_put(&s->held, key, s, &ignored);
        s->held_numbers[description->excluded_count++] = description->columns[i].number;
    }
}

bool selector_inherit_holds(cf_selector *s, const cf_table *ancestor, const cf_table *partition, cf_error *error)
{
    for (int i = 0; i < ancestor->column_count; i++) {
        const cf_column *column = &ancestor->columns[i];
        int place = map_get(&s->held, held_column(ancestor->oid, column->number))
                        ? cf_table_find_column(partition, column->name)
                        : -1;

        if (place >= 0 && !map_put(&s->held, held_column(partition->oid, partition->columns[place].number), s, error))
            return false;
    }
    return true;
}

bool selector_exclude_columns(cf_selector *s, cf_table *description, cf_column *columns, cf_error *error)
{
    bool excluded[CF_MAX_COLUMNS] = {false};

    if (!selector_mark_columns(s, description, excluded, s->held_numbers ? NULL : error))
        return false;
    if (s->held_numbers)
        hold_columns(s, description, excluded);
    table_omit_columns(description, columns, excluded);
    return !error || (charset_check(&s->names, error) && buffer_check(&s->names.converted, error) &&
                      (!s->memory.failed || fail_memory(error)));
}

static const char *first_unmatched(const buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, pattern); i++)
        if (!BUFFER_ITEMS(list, pattern)[i].matched)
            return BUFFER_ITEMS(list, pattern)[i].text;
    return NULL;
}

const char *selector_unmatched_table(const cf_selector *s)
{
    return first_unmatched(&s->tables);
}

const char *selector_idle_exclusion(const cf_selector *s)
{
    return first_unmatched(&s->excluded_columns);
}

const char *cf_selector_unmatched(cf_selector *s)
{
    const char *name = first_unmatched(&s->tables);
    const char *kind = "table";
    cf_error safe;

    name = name ? name : first_unmatched(&s->excluded_tables);
    if (!name && (name = first_unmatched(&s->roles)))
        kind = "role";
    if (!name && (name = first_unmatched(&s->applications)))
        kind = "application";
    for (size_t i = 0; !name && i < BUFFER_COUNT(&s->conditions, condition); i++) {
        const pattern *column = &BUFFER_ITEMS(&s->conditions, condition)[i].column;

        kind = "column";
        name = column->matched ? NULL : column->text;
    }
    if (!name)
        return NULL;
    fail(&safe, CF_ERROR_USAGE, "no %s in the input matches \"%s\"", kind, name);
    buffer_reset(&s->scratch);
    buffer_string(&s->scratch, safe.message);
    return buffer_text(&s->scratch);
}

bool selector_takes_origin(const cf_selector *s, const char *origin)
{
    if (s->former && !selector_takes_origin(s->former, origin))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&s->origins, char *); i++) {
        const char *wanted = BUFFER_ITEMS(&s->origins, const char *)[i];

        if (strcmp(wanted, "any") == 0 || strcmp(wanted, origin ? origin : "none") == 0)
            return true;
    }
    return s->origins.size == 0;
}

bool selector_takes_xid(const cf_selector *s, uint32_t least, uint32_t greatest)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->xids, uint32_t); i++)
        if (BUFFER_ITEMS(&s->xids, uint32_t)[i] >= least && BUFFER_ITEMS(&s->xids, uint32_t)[i] <= greatest)
            return true;
    return s->xids.size == 0;
}

static bool name_is_listed(cf_selector *s, buffer *list, const char *name, const char *encoding)
{
    bool found = false;

    for (size_t i = 0; i < BUFFER_COUNT(list, pattern); i++) {
        pattern *p = &BUFFER_ITEMS(list, pattern)[i];

        if (name_matches(p->parts, charset_to_utf8(&s->names, encoding, span_of(name))))
            found = p->matched = true;
    }
    return found;
}

bool selector_takes_actor(cf_selector *s, const cf_actor *actor, const char *encoding)
{
    bool by_role = name_is_listed(s, &s->roles, actor->role, encoding);
    bool by_application = name_is_listed(s, &s->applications, actor->application ? actor->application : "", encoding);

    for (int i = 0; i < actor->acting_as_count; i++)
        by_role |= name_is_listed(s, &s->roles, actor->acting_as[i], encoding);
    return (by_role || s->roles.size == 0) && (by_application || s->applications.size == 0);
}

cf_selector selector_transaction_part(const cf_selector *s)
{
    return (cf_selector){.origins = s->origins,
                         .xids = s->xids,
                         .roles = s->roles,
                         .applications = s->applications,
                         .start = s->start,
                         .end = s->end};
}

void selector_free_part(cf_selector *part)
{
    charset_free(&part->names);
    buffer_free(&part->scratch);
    buffer_free(&part->description);
}

static bool conditions_hold(cf_selector *s, const cf_table *table, const cf_value *row)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->conditions, condition); i++) {
        condition *c = &BUFFER_ITEMS(&s->conditions, condition)[i];

        if (condition_column(c, table, &s->names) < 0 || !condition_holds(c, row, &s->names, &s->scratch))
            return false;
    }
    return true;
}

/* Of a table that has no description, as an unlogged one, only the name is known. */
static bool takes_object(cf_selector *s, const cf_change *change)
{
    const cf_object *object = change_object(change);

    return !object->table_oid ||
           selector_takes_name(s, &(cf_table){.schema = object->schema,
                                              .name = *object->table ? object->table : object->name,
                                              .encoding = change->source->encoding});
}

bool selector_takes_change(cf_selector *s, const cf_change *change)
{
    if (change->op == CF_GAP || change->op == CF_STALE)
        return true;
    if (change->op == CF_SEQUENCE)
        return selector_takes_samples(s);
    if (change->op == CF_OBJECT && !change->table && !takes_object(s, change))
        return false;
    if (!selector_takes_op(s, change->op))
        return false;
    if (change->op == CF_MESSAGE && s->ops == 0 && s->tables.size > 0)
        return false;
    if (s->conditions.size == 0)
        return true;
    return op_is_row(change->op) &&
           (conditions_hold(s, change->table, change->new_row) || conditions_hold(s, change->table, change->old_row));
}

bool selector_chooses_tables(const cf_selector *s)
{
    return s->tables.size > 0 || s->excluded_tables.size > 0 || (s->former && selector_chooses_tables(s->former));
}

bool selector_excludes_columns(const cf_selector *s)
{
    return s->excluded_columns.size > 0 || (s->former && selector_excludes_columns(s->former));
}

bool selector_withholds_values(const cf_selector *s)
{
    return selector_chooses_tables(s) || selector_excludes_columns(s) || s->conditions.size > 0;
}

bool selector_chooses_transactions(const cf_selector *s)
{
    return s->xids.size > 0 || selector_chooses_actors(s) || !selector_takes_origin(s, "any");
}

bool selector_makes_patch(const cf_selector *s)
{
    return s->ops != 0 || s->xids.size > 0 || selector_chooses_actors(s) || s->conditions.size > 0;
}
