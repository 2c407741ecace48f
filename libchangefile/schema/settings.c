/* The table of such traits. */
#include "schema/settings.h"

#include "schema/grants.h"

enum setting_flag {
    OF_PART = 1,
    EARLY = 2,
    LOOSENS = 4,      /* it is taken back first if it changes */
    RESETS_FIRST = 8, /* setting it only adds */
    BEST_EFFORT = 16, /* a target may well be unable to */
    EXPRESSION = 32,
    QUOTES_NAMES = 64,
    WITH_TABLES = 128, /* it is followed at that level too, if it changes */
};

enum { ANY_KIND = -1 };

typedef struct setting {
    const char *trait;
    int kind;
    unsigned flags;
    const char *set; /* its argument is the value */
    const char *reset;
} setting;

#define ALTER_TABLE "ALTER TABLE ONLY %Q "
#define ALTER_COLUMN "ALTER TABLE ONLY %Q ALTER %c "

/* For a trait, the first that suits the kind counts. */
// clang-format off
static const setting settings[] = {
    {"owner", ANY_KIND, EARLY, "ALTER %K %N OWNER TO %s", NULL},
    {"not_null", KIND_DOMAIN, EARLY | LOOSENS, "ALTER DOMAIN %Q SET NOT NULL", "ALTER DOMAIN %Q DROP NOT NULL"},
    {"default", KIND_DOMAIN, LOOSENS | EXPRESSION, "ALTER DOMAIN %Q SET DEFAULT %s", "ALTER DOMAIN %Q DROP DEFAULT"},
    {"unlogged", KIND_SEQUENCE, BEST_EFFORT, "ALTER SEQUENCE %Q SET UNLOGGED", "ALTER SEQUENCE %Q SET LOGGED"},
    {"owned_by", KIND_SEQUENCE, LOOSENS | BEST_EFFORT, "ALTER SEQUENCE %Q OWNED BY %s", "ALTER SEQUENCE %Q OWNED BY NONE"},
    {"options", KIND_KEY, RESETS_FIRST | BEST_EFFORT, "ALTER INDEX %Q SET (%s)", "ALTER INDEX %Q RESET (<option_names>)"},
    {"options", ANY_KIND, RESETS_FIRST | BEST_EFFORT, "ALTER %K %Q SET (%s)", "ALTER %K %Q RESET (<option_names>)"},
    {"tablespace", ANY_KIND, BEST_EFFORT, "ALTER TABLE %Q SET TABLESPACE %s", "ALTER TABLE %Q SET TABLESPACE pg_default"},
    {"access_method", ANY_KIND, BEST_EFFORT, "ALTER %K %Q SET ACCESS METHOD %s", "ALTER %K %Q SET ACCESS METHOD heap"},
    {"of_type", KIND_TABLE, BEST_EFFORT | QUOTES_NAMES, "ALTER TABLE %Q OF %s", "ALTER TABLE %Q NOT OF"},
    {"row_security", KIND_TABLE, 0, ALTER_TABLE "ENABLE ROW LEVEL SECURITY", ALTER_TABLE "DISABLE ROW LEVEL SECURITY"},
    {"forced_row_security", KIND_TABLE, 0, ALTER_TABLE "FORCE ROW LEVEL SECURITY",
        ALTER_TABLE "NO FORCE ROW LEVEL SECURITY"},
    {"replica_identity", KIND_TABLE, WITH_TABLES, ALTER_TABLE "REPLICA IDENTITY %s", ALTER_TABLE "REPLICA IDENTITY DEFAULT"},
    {"replica_identity", ANY_KIND, WITH_TABLES | LOOSENS, "ALTER TABLE ONLY %T REPLICA IDENTITY USING INDEX %n",
        "ALTER TABLE ONLY %T REPLICA IDENTITY DEFAULT"},
    {"clustered", ANY_KIND, LOOSENS, "ALTER TABLE %T CLUSTER ON %n", "ALTER TABLE %T SET WITHOUT CLUSTER"},
    {"parent_index", ANY_KIND, QUOTES_NAMES, "ALTER INDEX %s ATTACH PARTITION %Q", NULL},
    {"column_statistics", ANY_KIND, BEST_EFFORT, "ALTER INDEX %Q %s", NULL},
    {"statistics", KIND_STATISTICS, 0, "ALTER STATISTICS %Q SET STATISTICS %s", "ALTER STATISTICS %Q SET STATISTICS -1"},
    {"enabled", ANY_KIND, 0, "ALTER TABLE ONLY %T %s %K %n", "ALTER TABLE ONLY %T ENABLE %K %n"},
    {"comment", ANY_KIND, 0, "COMMENT ON %K %N IS %l", "COMMENT ON %K %N IS NULL"},
    {"index_comment", KIND_KEY, 0, "COMMENT ON INDEX %Q IS %l", "COMMENT ON INDEX %Q IS NULL"},

    {"default", ANY_KIND, OF_PART | LOOSENS | EXPRESSION, ALTER_COLUMN "SET DEFAULT %s", ALTER_COLUMN "DROP DEFAULT"},
    {"storage", ANY_KIND, OF_PART, ALTER_COLUMN "SET STORAGE %s", ALTER_COLUMN "SET STORAGE <type_storage>"},
    {"compression", ANY_KIND, OF_PART | BEST_EFFORT, ALTER_COLUMN "SET COMPRESSION %s",
        ALTER_COLUMN "SET COMPRESSION DEFAULT"},
    {"statistics", ANY_KIND, OF_PART, ALTER_COLUMN "SET STATISTICS %s", ALTER_COLUMN "SET STATISTICS -1"},
    {"options", ANY_KIND, OF_PART | RESETS_FIRST, ALTER_COLUMN "SET (%s)", ALTER_COLUMN "RESET (<option_names>)"},
    {"comment", ANY_KIND, OF_PART, "COMMENT ON COLUMN %Q.%c IS %l", "COMMENT ON COLUMN %Q.%c IS NULL"},
};
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define EACH_SETTING(s, d, of_part)                                                                                    \
    for (const setting *s = settings; s < settings + LENGTH(settings); s++)                                            \
        if (suits(s, d, of_part))
// NOLINTEND(bugprone-macro-parentheses)

static bool is_for(const setting *s, const object_diff *d, bool of_part)
{
    return !(s->flags & OF_PART) == !of_part && (s->kind == ANY_KIND || diff_is(d, s->kind));
}

static bool suits(const setting *s, const object_diff *d, bool of_part)
{
    return is_for(s, d, of_part) && !(s > settings && is_for(s - 1, d, of_part) && strcmp(s[-1].trait, s->trait) == 0);
}

static cf_traits *actual_traits(subject about)
{
    return about.actual ? &about.actual->traits : &about.of->actual->traits;
}

static cf_traits wanted_traits(subject about)
{
    return about.wanted ? about.wanted->traits : about.of->after->traits;
}

static bool has_changed(const cf_object *basis, subject about, const char *trait)
{
    const cf_part *part = about.wanted ? object_part_numbered(basis, about.wanted->number) : NULL;

    return (about.wanted ? part : (const void *)basis) &&
           trait_changed(part ? part->traits : basis->traits, wanted_traits(about), trait);
}

static bool is_followed(const ddl_plan *p, const setting *s, subject about)
{
    const object_diff *d = about.of;

    if (d->level == FOLLOW_TABLES)
        return (s->flags & WITH_TABLES) && (d->is_new || has_changed(d->before, about, s->trait));
    if (strcmp(s->trait, "owner") == 0)
        return (!p->diff->options->omits_owners || (d->key & TARGETS_OWN)) && !object_trait(d->actual, "owned_by") &&
               !object_trait(d->actual, "identity");
    /* Its table's parent may not be selected. */
    if (strcmp(s->trait, "parent_index") == 0)
        return d->host ? ddl_has_parents(d->host)
                       : !p->diff->options->selective ||
                             diff_of_relation(p->diff, object_trait(d->after, "parent_index_id"));
    return !(p->diff->again && (s->flags & BEST_EFFORT));
}

static void reset(ddl_plan *p, const setting *s, subject about)
{
    if (s->reset && cf_trait_value(*actual_traits(about), s->trait)) {
        ddl_add(p, about, s->flags & BEST_EFFORT ? DDL_OPTIONAL : 0, s->reset);
        draft_set(&p->diff->memory, actual_traits(about), s->trait, NULL);
    }
}

static bool differs(const ddl_plan *p, const setting *s, const char *actual, const char *wanted)
{

    /* What we have set from the source's text is right, however the target prints it. */
    if ((s->flags & EXPRESSION) && p->diff->again)
        return !actual != !wanted;
    return s->flags & QUOTES_NAMES ? !same_names(actual, wanted) : !same_text(actual, wanted);
}

static void follow(ddl_plan *p, const setting *s, subject about)
{
    static const char *const companions[][2] = {{"options", "option_names"}, {"storage", "type_storage"}};
    const char *wanted = cf_trait_value(wanted_traits(about), s->trait);

    /* The index says that it is the replica identity. */
    if (!differs(p, s, cf_trait_value(*actual_traits(about), s->trait), wanted) || !is_followed(p, s, about) ||
        same_text(wanted, "USING INDEX"))
        return;
    if (!wanted || (s->flags & RESETS_FIRST))
        reset(p, s, about);
    if (!wanted)
        return;

    ddl_add(p, about, (s->flags & BEST_EFFORT ? DDL_OPTIONAL : 0) | (s->flags & EXPRESSION ? DDL_HAS_CODE : 0), s->set,
            wanted);

    draft_set(&p->diff->memory, actual_traits(about), s->trait, wanted);
    for (size_t i = 0; i < LENGTH(companions); i++)
        if (strcmp(s->trait, companions[i][0]) == 0)
            draft_copy(&p->diff->memory, actual_traits(about), wanted_traits(about), companions[i][1]);
}

static void loosen(ddl_plan *p, const setting *s, subject about)
{
    if ((s->flags & LOOSENS) && !p->diff->again && is_followed(p, s, about) &&
        has_changed(about.of->previous, about, s->trait))
        reset(p, s, about);
}

static void follow_if_early(ddl_plan *p, const setting *s, subject about)
{
    if (s->flags & EARLY)
        follow(p, s, about);
}

static void for_each_setting(ddl_plan *p, object_diff *d, void (*visit)(ddl_plan *, const setting *, subject))
{
    EACH_SETTING (s, d, false)
        visit(p, s, WHOLE(d));
    for (int i = 0; d->level == FOLLOW_ALL && !diff_is(d, KIND_ENUM) && i < d->after->part_count; i++) {
        subject part = {d, &d->after->parts[i], draft_part(d->actual, d->after->parts[i].number)};

        if (part.actual)
            EACH_SETTING (s, d, true)
                visit(p, s, part);
    }
}

void settings_loosen(ddl_plan *p, object_diff *d)
{
    for_each_setting(p, d, loosen);
}

void settings_follow_early(ddl_plan *p, object_diff *d)
{
    EACH_SETTING (s, d, false)
        follow_if_early(p, s, WHOLE(d));
    /* Only a superuser can give an object to a role that has no CREATE on its schema yet. */
    if (diff_is(d, KIND_SCHEMA) && !d->previous && d->level == FOLLOW_ALL && !p->diff->options->omits_owners)
        grants_follow(p, d);
}

void settings_follow(ddl_plan *p, object_diff *d)
{
    for_each_setting(p, d, follow);
    if (d->level == FOLLOW_ALL && (!p->diff->options->omits_owners || (d->key & TARGETS_OWN)))
        grants_follow(p, d);
}

void settings_clear(ddl_plan *p, object_diff *d, cf_traits *traits, bool of_part)
{
    bool has_options = !of_part && (diff_is(d, KIND_INDEX) || diff_is(d, KIND_VIEW));

    EACH_SETTING (s, d, of_part)
        if (!has_options || strcmp(s->trait, "options") != 0)
            draft_set(&p->diff->memory, traits, s->trait, NULL);
    draft_set(&p->diff->memory, traits, "grants", NULL);
}
