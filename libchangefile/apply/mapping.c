/* Parsing the rules, and matching tables against them. */
#include "apply/mapping.h"

#include "codec/value.h"

typedef struct map_rule {
    const char *text;
    pattern from;
    pattern to;
    const char *to_parts[2]; /* in the source's encoding */
    bool keeps_name;         /* its TO is schema.* */
    bool has_twin;           /* another rule has the same TO */
} map_rule;

static bool parse_rule(mapping *m, const char *text, map_rule *rule, cf_error *error)
{
    const char *at = text;

    *rule = (map_rule){.text = arena_string(&m->memory, text)};
    if (strchr(text, '=') && !pattern_parse(&at, "=", &m->memory, &rule->from, error))
        return false;
    if (*at == '=' && (at++, !pattern_parse(&at, "", &m->memory, &rule->to, error)))
        return false;

    int parts = rule->to.part_count;
    rule->keeps_name = parts == 2 && name_is_any(&rule->to.parts[1]);
    if (parts >= 1 && parts <= 2 && rule->from.part_count <= 2 && !name_has_wildcards(&rule->to.parts[0]) &&
        (rule->keeps_name || !name_has_wildcards(&rule->to.parts[parts - 1])))
        return true;
    fail(error, CF_ERROR_USAGE, "mapping \"%s\" is not of the form FROM=TO", text);
    return with_hint(error, "Write public.orders=archive.orders for a table, or public.*=archive.* for a schema.");
}

bool mapping_parse(mapping *m, const char *const *texts, size_t count, cf_error *error)
{
    for (size_t i = 0; i < count; i++) {
        map_rule rule;

        if (!parse_rule(m, texts[i], &rule, error))
            return false;
        for (size_t j = 0; j < BUFFER_COUNT(&m->rules, map_rule); j++) {
            map_rule *other = &BUFFER_ITEMS(&m->rules, map_rule)[j];
            const name_pattern *own_name = &rule.to.parts[rule.to.part_count - 1];
            const name_pattern *other_name = &other->to.parts[other->to.part_count - 1];

            if (strcmp(own_name->folded, other_name->folded) == 0 &&
                (rule.to.part_count != 2 || other->to.part_count != 2 ||
                 strcmp(rule.to.parts[0].folded, other->to.parts[0].folded) == 0))
                rule.has_twin = other->has_twin = true;
        }
        BUFFER_PUSH(&m->rules, rule);
    }
    describe_sorted(&m->text, "map", &m->rules, sizeof(map_rule));
    return buffer_check(&m->rules, error) && buffer_check(&m->text, error);
}

bool mapping_convert(mapping *m, session *s, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&m->rules, map_rule); i++) {
        map_rule *rule = &BUFFER_ITEMS(&m->rules, map_rule)[i];

        for (int part = 0; part < rule->to.part_count - rule->keeps_name; part++) {
            buffer_string(&s->sql, "SELECT convert_from(decode('");
            append_hex(&s->sql, span_of(rule->to.parts[part].folded));
            buffer_string(&s->sql, "', 'hex'), 'UTF8')");

            PGresult *result = session_query_buffer(s, error);
            if (!result)
                return false;
            rule->to_parts[part] = arena_string(&m->memory, PQgetvalue(result, 0, 0));
            PQclear(result);
        }
    }
    return !m->memory.failed || fail_memory(error);
}

static bool part_matches(mapping *m, const name_pattern *part, const cf_table *table, const char *name)
{
    return name_matches(part, charset_to_utf8(&m->names, table->encoding, span_of(name)));
}

static table_place own_place(const cf_table *table, int ancestor)
{
    return ancestor < 0 ? (table_place){table->schema, table->name}
                        : (table_place){table->ancestors[ancestor].schema, table->ancestors[ancestor].name};
}

static bool names_table(mapping *m, const map_rule *rule, const cf_table *table, table_place place)
{
    const pattern *from = &rule->from;

    return part_matches(m, &from->parts[from->part_count - 1], table, place.name) &&
           (from->part_count == 1 || part_matches(m, from->parts, table, place.schema));
}

table_place mapping_place(mapping *m, const cf_table *table, int ancestor, bool *shared)
{
    map_rule *rules = BUFFER_ITEMS(&m->rules, map_rule);
    size_t count = BUFFER_COUNT(&m->rules, map_rule);
    table_place own = own_place(table, ancestor);

    /* A rule for the table itself wins over one for its parent, and both over one for its schema. */
    *shared = false;
    for (int level = ancestor; level < table->ancestor_count; level++) {
        table_place named = own_place(table, level);

        for (map_rule *rule = rules; count > 0 && rule < rules + count; rule++) {
            if (rule->keeps_name || !names_table(m, rule, table, named))
                continue;
            rule->from.matched = true;
            *shared = level != ancestor || rule->has_twin ||
                      name_has_wildcards(&rule->from.parts[rule->from.part_count - 1]) ||
                      name_has_wildcards(rule->from.parts);
            return rule->to.part_count == 2 ? (table_place){rule->to_parts[0], rule->to_parts[1]}
                                            : (table_place){named.schema, rule->to_parts[0]};
        }
    }
    for (map_rule *rule = rules; count > 0 && rule < rules + count; rule++) {
        bool bare = rule->from.part_count == 1 && (rule->keeps_name || rule->to.part_count == 1);

        if ((bare && part_matches(m, rule->from.parts, table, own.schema)) ||
            (rule->keeps_name && names_table(m, rule, table, own))) {
            rule->from.matched = true;
            return (table_place){rule->to_parts[0], own.name};
        }
    }
    return own;
}

bool mapping_may_merge(mapping *m, const cf_table *table)
{
    bool shared;
    table_place place = mapping_place(m, table, -1, &shared);
    /* A table that stays where it is counts as one way there, and a wildcard for the schema as several. */
    int ways = place.schema == table->schema && place.name == table->name;

    for (size_t i = 0; i < BUFFER_COUNT(&m->rules, map_rule); i++) {
        const map_rule *rule = &BUFFER_ITEMS(&m->rules, map_rule)[i];
        const pattern *from = &rule->from;
        bool to_schema = strcmp(rule->to_parts[0], place.schema) == 0;
        bool of_schema = rule->keeps_name || (from->part_count == 1 && rule->to.part_count == 1 && to_schema);

        if (of_schema ? to_schema && (from->part_count == 1 || part_matches(m, &from->parts[1], table, place.name))
                      : strcmp(rule->to_parts[rule->to.part_count - 1], place.name) == 0 &&
                            (to_schema || rule->to.part_count == 1))
            ways += 1 + (of_schema && name_has_wildcards(from->parts));
    }
    return ways > 1;
}

const char *mapping_unused(const mapping *m)
{
    for (size_t i = 0; i < BUFFER_COUNT(&m->rules, map_rule); i++)
        if (!BUFFER_ITEMS(&m->rules, map_rule)[i].from.matched)
            return BUFFER_ITEMS(&m->rules, map_rule)[i].text;
    return NULL;
}

void mapping_free(mapping *m)
{
    buffer_free(&m->rules);
    buffer_free(&m->text);
    arena_free(&m->memory);
    charset_free(&m->names);
}
