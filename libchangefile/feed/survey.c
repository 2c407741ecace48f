/* Within one table a column is known by its number, and from one table to the next by its name. */
#include "feed/survey.h"

#include "codec/table.h"

#include <stdlib.h>

typedef struct surveyed_version {
    const cf_table *table;
    int field_of[];
} surveyed_version;

static cf_ancestor root_of(const cf_table *table)
{
    return table->ancestor_count ? table->ancestors[table->ancestor_count - 1]
                                 : (cf_ancestor){table->oid, table->schema, table->name};
}

/* A table that is made anew under the same name goes on with the stream. */
static bool join_family(survey *s, const cf_table *table, cf_error *error)
{
    cf_ancestor root = root_of(table);
    cf_ancestor known = s->last ? root_of(s->last->table) : root;
    bool is_kin = strcmp(root.name, known.name) == 0 && strcmp(root.schema, known.schema) == 0;

    for (int i = -1; i < table->ancestor_count; i++) {
        uint32_t oid = i < 0 ? table->oid : table->ancestors[i].oid;

        is_kin |= map_get(&s->family, oid) != NULL;
        if (!map_put(&s->family, oid, s, error))
            return false;
    }
    if (is_kin)
        return true;
    fail(error, CF_ERROR_USAGE, "an Arrow stream has one table, and the selection takes both %s and %s",
         s->last->table->label, table->label);
    return with_hint(error, "Name one table, with its schema if need be.");
}

static bool is_bound(const surveyed_version *v, int field)
{
    for (int i = 0; i < v->table->column_count; i++)
        if (v->field_of[i] == field)
            return true;
    return false;
}

/* The search begins where the field most likely is. */
static int find_by_name(const survey *s, const surveyed_version *v, int column)
{
    int count = (int)BUFFER_COUNT(&s->fields, sheet_field);

    for (int i = 0; i < count; i++) {
        int index = (column + i) % count;
        const sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[index];

        if (strcmp(f->table->columns[f->column].name, v->table->columns[column].name) == 0 && !is_bound(v, index))
            return index;
    }
    return count;
}

static bool bind_columns(survey *s, surveyed_version *v, const surveyed_version *former, cf_error *error)
{
    const cf_table *table = v->table;

    for (int i = 0; i < table->column_count; i++) {
        int before = former ? table_column_numbered(former->table, table->columns[i].number) : -1;

        v->field_of[i] = before < 0 ? -1 : former->field_of[before];
    }
    for (int i = 0; i < table->column_count; i++) {
        value_form form = form_of(&table->columns[i]);
        sheet_field field = {table, i, arrow_type_of(&form), false};

        v->field_of[i] = v->field_of[i] < 0 ? find_by_name(s, v, i) : v->field_of[i];
        if (v->field_of[i] == (int)BUFFER_COUNT(&s->fields, sheet_field))
            BUFFER_PUSH(&s->fields, field);
        if (!buffer_check(&s->fields, error))
            return false;
    }
    return true;
}

static bool take_version(survey *s, const cf_table *table, cf_error *error)
{
    uint32_t epoch = reader_source(s->reader)->epoch;
    uint64_t identity = (uint64_t)epoch << 32 | table->oid;
    const surveyed_version *former = map_get(&s->newest, identity);
    surveyed_version *v = map_ensure(&s->versions, table_version(epoch, table),
                                     sizeof *v + (size_t)table->column_count * sizeof(int), error);

    if (!v || v == former)
        return v != NULL;
    if (!v->table) {
        v->table = cf_table_retain(table);
        s->leaf_count += !table->partition_strategy;
        if (!join_family(s, table, error) || !bind_columns(s, v, former, error))
            return false;
    }
    for (int i = 0; i < table->column_count; i++) {
        sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[v->field_of[i]];
        value_form form = form_of(&table->columns[i]);

        *f = (sheet_field){v->table, i, arrow_type_widen(f->type, arrow_type_of(&form)), false};
    }
    s->last = v;
    return map_put(&s->newest, identity, v, error);
}

static bool note_table(void *context, const cf_table *table)
{
    survey *s = context;

    if (!s->failure.code)
        take_version(s, table, &s->failure);
    return false;
}

bool survey_read(survey *s, cf_reader *reader, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    s->reader = reader;
    cf_reader_set_filter(reader, note_table, s);
    while ((step = input_next(reader, &change, error)) == CF_MORE && !s->failure.code)
        continue;
    s->end = reader_position(reader);
    if (s->failure.code)
        *error = s->failure;
    if (s->failure.code || step == CF_FAILED)
        return false;
    if (!s->last) {
        const char *unmatched = cf_selector_unmatched(reader_selector(reader));

        return fail(error, CF_ERROR_REFUSED, "%s",
                    unmatched ? unmatched : "no such table is there at the end of the input");
    }
    for (size_t i = 0; i < BUFFER_COUNT(&s->fields, sheet_field); i++) {
        sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[i];

        f->is_gone = f->table != s->last->table;
    }
    return true;
}

bool survey_find_sources(const survey *s, const cf_change *change, field_source *sources, cf_error *error)
{
    const cf_table *table = change->table;
    const surveyed_version *v = map_get(&s->versions, table_version(change->source->epoch, table));

    if (!v)
        return fail(error, CF_ERROR_TEMPORARY, "the input changed between its readings");
    for (size_t i = 0; i < BUFFER_COUNT(&s->fields, sheet_field); i++)
        sources[i].column = -1;
    for (int i = 0; i < table->column_count; i++)
        sources[v->field_of[i]] = (field_source){i, form_of(&table->columns[i])};
    return true;
}

static void free_version(void *version)
{
    cf_table_release(((surveyed_version *)version)->table);
    free(version);
}

void survey_free(survey *s)
{
    buffer_free(&s->fields);
    map_free(&s->newest, NULL);
    map_free(&s->family, NULL);
    map_free(&s->versions, free_version);
}
