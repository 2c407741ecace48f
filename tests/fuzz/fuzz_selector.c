/* Selectors, times, mappings and partition bounds: each line of the input is one, by its first byte. */
#include "consume.h"

#include "apply/mapping.h"
#include "codec/value.h"
#include "schema/type.h"
#include "stream/selector.h"

#include <stdlib.h>

static void try_on_a_row(cf_selector *selector, mapping *maps, const char *name)
{
    cf_column columns[CF_JSONB + 1];
    cf_value row[CF_JSONB + 1];
    cf_error error;
    bool shared;

    for (cf_type type = CF_OTHER; type <= CF_JSONB; type++) {
        columns[type] = (cf_column){
            .name = storage_rules[type].name, .number = (int)type + 1, .storage = type, .type.name = "bpchar"};
        row[type] =
            storage_rules[type].integer ? value_of_integer(type, 1) : value_of_bytes(type, "0123456789abcdef", 16);
    }

    cf_table description = {.schema = "public",
                            .name = name,
                            .encoding = "EUC_JP",
                            .columns = columns,
                            .column_count = LENGTH(columns),
                            .ancestors = &(cf_ancestor){1, "s", "parent"},
                            .ancestor_count = 1};
    const cf_table *table = cf_table_create(&description, &error);
    selector_takes_table(selector, table);
    selector_takes_change(selector, &(cf_change){.op = CF_INSERT, .table = table, .new_row = row});
    selector_takes_actor(selector, &(cf_actor){.role = name, .application = name}, "EUC_JP");
    selector_exclude_columns(selector, &description, columns, &error);
    selector_describe(selector, "");
    cf_selector_unmatched(selector);
    mapping_place(maps, table, -1, &shared);
    cf_table_release(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(calloc(size + 1, 1), data, size);
    cf_error error;
    cf_selector *selector = cf_selector_create(&error);
    const char *name = "orders";
    mapping maps = {0};
    buffer sql = {0};
    char *lines;

    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        const char *rest = line + 1;

        if (*line == 'm')
            mapping_parse(&maps, &rest, 1, &error);
        else if (*line == 'b')
            bound_append_sql(&sql, rest);
        else if (*line == 'n')
            name = rest;
        else
            cf_selector_add(selector, (cf_rule)(*line & 15), rest, &error);
    }
    try_on_a_row(selector, &maps, name);
    cf_selector_free(selector);
    mapping_free(&maps);
    buffer_free(&sql);
    free(text);
    return 0;
}
