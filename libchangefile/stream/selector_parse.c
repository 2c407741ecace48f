/* A selector's rules, from text and back to it. */
#include "stream/selector.h"

#include "codec/table.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

static const cf_op selectable_ops[] = {CF_INSERT,  CF_UPDATE, CF_DELETE, CF_TRUNCATE, CF_REPLACE,
                                       CF_MESSAGE, CF_SCHEMA, CF_DROP,   CF_OBJECT,   CF_SEQUENCE};

static const char *const rule_names[] = {
    [CF_TABLES] = "tables",
    [CF_EXCLUDE_TABLES] = "exclude-tables",
    [CF_EXCLUDE_COLUMNS] = "exclude-columns",
    [CF_OPS] = "operations",
    [CF_ORIGINS] = "origins",
};

bool selector_rule_named(const char *name, cf_rule *rule)
{
    for (*rule = 0; *rule < LENGTH(rule_names); ++*rule)
        if (strcasecmp(name, rule_names[*rule]) == 0)
            return true;
    return false;
}

cf_selector *cf_selector_create(cf_error *error)
{
    return allocate(sizeof(cf_selector), error);
}

void cf_selector_free(cf_selector *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&s->conditions, condition); i++)
        condition_free(&BUFFER_ITEMS(&s->conditions, condition)[i]);

    buffer *buffers[] = {&s->tables,     &s->excluded_tables, &s->excluded_columns, &s->origins, &s->xids,
                         &s->conditions, &s->roles,           &s->applications};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    cf_selector_free(s->former);
    map_free(&s->held, NULL);
    selector_free_part(s);
    arena_free(&s->memory);
    free(s);
}

static bool add_patterns(cf_selector *s, buffer *list, bool of_columns, const char *text, cf_error *error)
{
    for (const char *at = text;; at++) {
        pattern p;

        if (!pattern_parse(&at, ",", &s->memory, &p, error))
            return false;
        if (p.part_count == (of_columns ? 1 : MOST_NAME_PARTS))
            return fail(error, CF_ERROR_USAGE, "\"%s\" is not of the form [SCHEMA.]TABLE%s", p.text,
                        of_columns ? ".COLUMN" : "");
        BUFFER_PUSH(list, p);
        if (!*at)
            return buffer_check(list, error);
    }
}

static bool add_plain_names(cf_selector *s, buffer *list, const char *text, cf_error *error)
{
    for (const char *at = text;; at++) {
        pattern p;

        if (!pattern_parse_plain(&at, &s->memory, &p, error))
            return false;
        BUFFER_PUSH(list, p);
        if (!*at)
            return buffer_check(list, error);
    }
}

static bool add_op(cf_selector *s, const char *word, cf_error *error)
{
    for (size_t i = 0; i < LENGTH(selectable_ops); i++) {
        if (strcasecmp(word, cf_op_name(selectable_ops[i])) == 0) {
            s->named_ops |= 1u << selectable_ops[i];
            s->ops |= 1u << selectable_ops[i] | (selectable_ops[i] == CF_REPLACE ? 1u << CF_ROW : 0) |
                      (selectable_ops[i] == CF_SCHEMA ? 1u << CF_OBJECT : 0);
            return true;
        }
    }
    fail(error, CF_ERROR_USAGE, "unknown operation \"%s\"", word);
    return with_hint(
        error,
        "Valid operations are insert, update, delete, truncate, replace, message, schema, drop, object and sequence.");
}

bool cf_selector_names_op(const cf_selector *s, cf_op op)
{
    return (unsigned)op <= CF_SEQUENCE && (s->named_ops >> op & 1);
}

static bool add_origin(cf_selector *s, const char *word, cf_error *error)
{
    const char *origin = strcasecmp(word, "any") == 0 ? "any" : strcasecmp(word, "none") == 0 ? "none" : word;

    if (!*word) {
        fail(error, CF_ERROR_USAGE, "an origin's name is empty");
        return with_hint(error, "Valid origins are any, none, and the names of replication origins.");
    }
    BUFFER_PUSH(&s->origins, origin);
    return buffer_check(&s->origins, error);
}

static bool add_xid(cf_selector *s, const char *word, cf_error *error)
{
    char *end;

    /* pg_current_xact_id() has the epoch in its upper half. */
    errno = 0;
    uint32_t xid = (uint32_t)strtoull(word, &end, 10);
    if (*word < '0' || *word > '9' || *end || errno)
        return fail(error, CF_ERROR_USAGE, "\"%s\" is not a transaction id", word);
    BUFFER_PUSH(&s->xids, xid);
    return buffer_check(&s->xids, error);
}

static bool add_words(cf_selector *s, const char *text, bool (*add)(cf_selector *, const char *, cf_error *),
                      cf_error *error)
{
    for (const char *end;; text = end + 1) {
        text += strspn(text, " \t");
        end = strchrnul(text, ',');

        size_t length = (size_t)(end - text);
        while (length > 0 && strchr(" \t\r\n", text[length - 1]))
            length--;

        const char *word = arena_text(&s->memory, text, length);
        if (s->memory.failed)
            return fail_memory(error);
        if (!add(s, word, error))
            return false;
        if (!*end)
            return true;
    }
}

static bool add_condition(cf_selector *s, const char *text, cf_error *error)
{
    condition c;

    if (!condition_parse(text, &s->memory, &c, error))
        return false;
    s->refused = NULL; /* the conditions may move */
    BUFFER_PUSH(&s->conditions, c);
    return buffer_check(&s->conditions, error);
}

bool selector_set_bound(cf_selector *s, cf_rule rule, bound b, cf_error *error)
{
    /* Both bounds are then passed by what is greater. */
    b.time -= rule == CF_START && b.time > INT64_MIN;
    *(rule == CF_START ? &s->start : &s->end) = b;
    if (s->start.given && s->end.given && s->start.is_time == s->end.is_time &&
        s->start.has_epoch == s->end.has_epoch &&
        bound_is_passed(&s->end, (epoch_lsn){s->start.epoch, s->start.lsn}, s->start.time))
        return fail(error, CF_ERROR_USAGE, "the start is later than the end");
    return true;
}

static bool add_bound(cf_selector *s, cf_rule rule, const char *text, cf_error *error)
{
    bound b = {.given = true};

    b.is_time = !cf_position_parse(text, &b.epoch, &b.lsn);
    b.has_epoch = !b.is_time && strchr(text, ':');
    if (b.is_time && !cf_time_parse(text, &b.time, error))
        return with_hint(error, "Write an LSN as \"0/16B3748\", or with its epoch as \"1:0/16B3748\".");
    return selector_set_bound(s, rule, b, error);
}

bool cf_selector_add(cf_selector *s, cf_rule rule, const char *text, cf_error *error)
{
    switch (rule) {
    case CF_TABLES:
        return add_patterns(s, &s->tables, false, text, error);
    case CF_EXCLUDE_TABLES:
        return add_patterns(s, &s->excluded_tables, false, text, error);
    case CF_EXCLUDE_COLUMNS:
        return add_patterns(s, &s->excluded_columns, true, text, error);
    case CF_OPS:
        return add_words(s, text, add_op, error);
    case CF_ORIGINS:
        return add_words(s, text, add_origin, error);
    case CF_XIDS:
        return add_words(s, text, add_xid, error);
    case CF_ROLES:
        return add_plain_names(s, &s->roles, text, error);
    case CF_APPLICATIONS:
        return add_plain_names(s, &s->applications, text, error);
    case CF_WHERE:
        return add_condition(s, text, error);
    case CF_START:
    case CF_END:
        return add_bound(s, rule, text, error);
    }
    return fail(error, CF_ERROR_USAGE, "unknown selector rule %d", (int)rule);
}

static bool hold_columns(cf_selector *s, const char *list, cf_error *error)
{
    if (!s->held_numbers && !(s->held_numbers = arena_zeroed(&s->memory, CF_MAX_COLUMNS, sizeof(int))))
        return fail_memory(error);
    for (char *end; *list; list = end + (*end == ',')) {
        uint64_t key = strtoull(list, &end, 10);

        if (end == list)
            return fail(error, CF_ERROR_USAGE, "\"%s\" is not a list of numbers", list);
        if (!map_put(&s->held, key, s, error))
            return false;
    }
    return true;
}

cf_step selector_add_option(cf_selector *s, const char *name, const char *value, cf_error *error)
{
    enum { MOST_LAYERS = 100 };
    cf_rule rule;

    for (int layer = 0; layer < MOST_LAYERS && option_is_former(name); layer++) {
        if (!s->former && !(s->former = cf_selector_create(error)))
            return CF_FAILED;
        s = s->former;
        name += strlen(FORMER_PREFIX);
    }
    if (strcmp(name, HELD_COLUMNS_OPTION) == 0)
        return hold_columns(s, value, error) ? CF_MORE : CF_FAILED;
    if (!selector_rule_named(name, &rule))
        return CF_DONE;
    return cf_selector_add(s, rule, value, error) ? CF_MORE : CF_FAILED;
}

const char *selector_describe(cf_selector *s, const char *earlier)
{
    buffer *out = &s->description;
    bool first = true;

    buffer_reset(out);
    buffer_string(out, earlier);
    describe_sorted(out, rule_names[CF_TABLES], &s->tables, sizeof(pattern));
    describe_sorted(out, rule_names[CF_EXCLUDE_TABLES], &s->excluded_tables, sizeof(pattern));
    describe_sorted(out, rule_names[CF_EXCLUDE_COLUMNS], &s->excluded_columns, sizeof(pattern));
    if (!selector_takes_origin(s, "any"))
        describe_sorted(out, rule_names[CF_ORIGINS], &s->origins, sizeof(char *));
    for (size_t i = 0; i < LENGTH(selectable_ops); i++) {
        if (s->named_ops >> selectable_ops[i] & 1) {
            buffer_printf(out, "%s%s",
                          !first      ? ","
                          : out->size ? " operations="
                                      : "operations=",
                          cf_op_name(selectable_ops[i]));
            first = false;
        }
    }
    buffer_text(out);
    return out->failed ? NULL : out->data;
}
