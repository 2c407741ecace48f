/* Reads a selection as selector_describe writes it: RULE=VALUES, with blanks between them. */
#include "history/thinning.h"

static bool begins_rule(const char *text, arena *memory, cf_rule *rule)
{
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz-");

    return text[size] == '=' && selector_rule_named(arena_text(memory, text, size), rule);
}

/* Only the names of tables and columns are quoted. */
static const char *end_of_values(const char *at, bool may_quote, arena *memory)
{
    cf_rule next;

    for (bool quoted = false; *at && (quoted || *at != ' ' || !begins_rule(at + 1, memory, &next)); at++)
        quoted ^= may_quote && *at == '"';
    return at;
}

static bool take_operations(thinning *t, const char *values, cf_error *error)
{
    cf_selector *taken = cf_selector_create(error);
    bool done = taken && cf_selector_add(taken, CF_OPS, values, error);

    t->missing_ops |= done ? ~taken->ops : 0;
    t->hides_ddl |= t->missing_ops >> CF_OBJECT & 1;
    cf_selector_free(taken);
    return done;
}

static bool take_rule(thinning *t, cf_rule rule, const char *values, cf_error *error)
{
    if (rule == CF_OPS)
        return take_operations(t, values, error);
    if (rule == CF_EXCLUDE_COLUMNS)
        return (t->columns || (t->columns = cf_selector_create(error))) &&
               cf_selector_add(t->columns, rule, values, error);
    t->hides_ddl |= rule == CF_ORIGINS;
    *(rule == CF_TABLES || rule == CF_EXCLUDE_TABLES ? &t->by_table : &t->by_transaction) = true;
    return true;
}

bool thinning_read(thinning *t, const cf_source *source, cf_error *error)
{
    const char *at = source->selection;
    arena memory = {0};
    bool done = true;
    cf_rule rule;

    *t = (thinning){.by_transaction = source->patch};
    while (done && begins_rule(at, &memory, &rule)) {
        const char *values = strchr(at, '=') + 1;

        at = end_of_values(values, rule <= CF_EXCLUDE_COLUMNS, &memory);
        done = take_rule(t, rule, arena_text(&memory, values, (size_t)(at - values)), error);
        at += *at == ' ';
    }
    t->by_transaction |= *at != '\0'; /* a rule of a later release */
    done = done && (!memory.failed || fail_memory(error));
    arena_free(&memory);
    return done;
}

void thinning_free(thinning *t)
{
    cf_selector_free(t->columns);
}
