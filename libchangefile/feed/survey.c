/* Within one table a column is known by its number, and from one table to the next by its name. */
#include "feed/survey.h"

#include "codec/table.h"

#include <stdlib.h>

typedef struct surveyed_table {
    const cf_table *newest;
    buffer fields; /* of int, by the column's number */
} surveyed_table;

typedef struct sighting {
    surveyed_table *table;
    const cf_table *version;
} sighting;

static cf_ancestor root_of(const cf_table *table)
{
    return table->ancestor_count ? table->ancestors[table->ancestor_count - 1]
                                 : (cf_ancestor){table->oid, table->schema, table->name};
}

/* A table that is made anew under the same name goes on with the stream. */
static bool join_family(survey *s, const cf_table *table, cf_error *error)
{
    cf_ancestor root = root_of(table);
    cf_ancestor known = s->last_seen ? root_of(s->last_seen) : root;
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
         s->last_seen->label, table->label);
    return with_hint(error, "Name one table, with its schema if need be.");
}

/* -1 if it has none yet. */
static int bound_field(const surveyed_table *t, const cf_column *column)
{
    return (size_t)column->number < BUFFER_COUNT(&t->fields, int) ? BUFFER_ITEMS(&t->fields, int)[column->number] : -1;
}

static bool is_free(const surveyed_table *t, int field)
{
    for (size_t i = 0; i < BUFFER_COUNT(&t->fields, int); i++)
        if (BUFFER_ITEMS(&t->fields, int)[i] == field)
            return false;
    return true;
}

/* A dropped column may have the name of a present one. So the newest version of any table goes first. */
static int find_by_name(const survey *s, const surveyed_table *t, const char *name, bool takes_dropped)
{
    int count = (int)BUFFER_COUNT(&s->fields, sheet_field);
    int column = s->last ? cf_table_find_column(s->last->newest, name) : -1;
    int present = column < 0 ? -1 : bound_field(s->last, &s->last->newest->columns[column]);

    if (present >= 0 && is_free(t, present))
        return present;
    for (int i = count - 1; takes_dropped && i >= 0; i--) {
        const sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[i];

        if (strcmp(f->table->columns[f->column].name, name) == 0 && is_free(t, i))
            return i;
    }
    return count;
}

static bool bind_columns(survey *s, const sighting *seen, cf_error *error)
{
    surveyed_table *t = seen->table;
    bool is_newest = seen->version == t->newest;
    bool takes_dropped = !is_newest || t->fields.size == 0;

    for (int i = 0; i < seen->version->column_count; i++) {
        const cf_column *column = &seen->version->columns[i];
        value_form form = form_of(column);
        sheet_field field = {seen->version, i, arrow_type_of(&form), false};
        int index = bound_field(t, column);

        index = index < 0 ? find_by_name(s, t, column->name, takes_dropped) : index;
        if (index == (int)BUFFER_COUNT(&s->fields, sheet_field))
            BUFFER_PUSH(&s->fields, field);
        for (size_t n = BUFFER_COUNT(&t->fields, int); n <= (size_t)column->number; n++)
            BUFFER_PUSH(&t->fields, (int){-1});
        if (!buffer_check(&s->fields, error) || !buffer_check(&t->fields, error))
            return false;
        BUFFER_ITEMS(&t->fields, int)[column->number] = index;

        sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[index];

        field.type = f->type = arrow_type_widen(f->type, field.type);
        if (is_newest)
            *f = field;
    }
    if (is_newest)
        s->last = t;
    return true;
}

typedef enum turn { KNOWN_TABLES, NEW_TABLES, PASSING_VERSIONS } turn;

/* Only at a transaction's end do partitions agree on names. Those that were known before lead the others. */
static bool bind_transaction(survey *s, cf_error *error)
{
    const sighting *all = BUFFER_ITEMS(&s->sightings, sighting);
    size_t count = BUFFER_COUNT(&s->sightings, sighting);

    s->sightings.size = 0;
    for (turn now = KNOWN_TABLES; now <= PASSING_VERSIONS; now++) {
        for (size_t i = 0; i < count; i++) {
            const surveyed_table *t = all[i].table;
            turn its = all[i].version != t->newest ? PASSING_VERSIONS : t->fields.size ? KNOWN_TABLES : NEW_TABLES;

            if (its == now && !bind_columns(s, &all[i], error))
                return false;
        }
    }
    return true;
}

static uint64_t identity_of(uint32_t epoch, const cf_table *table)
{
    return (uint64_t)epoch << 32 | table->oid;
}

static bool take_version(survey *s, const cf_table *table, cf_error *error)
{
    uint32_t epoch = reader_source(s->reader)->epoch;
    position now = reader_position(s->reader);

    if (comes_before(position_end(s->end), position_end(now)) && !bind_transaction(s, error))
        return false;
    s->end = now;

    surveyed_table *t = map_ensure(&s->tables, identity_of(epoch, table), sizeof *t, error);
    const cf_table **version = t ? map_ensure(&s->versions, table_version(epoch, table), sizeof(void *), error) : NULL;

    if (!version)
        return false;
    if (!*version) {
        *version = cf_table_retain(table);
        s->leaf_count += !table->partition_strategy;
        if (!join_family(s, table, error))
            return false;
    }
    if (*version != t->newest)
        BUFFER_PUSH(&s->sightings, ((sighting){t, *version}));
    s->last_seen = t->newest = *version;
    return buffer_check(&s->sightings, error);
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
    s->end = (position){0};
    cf_reader_set_filter(reader, note_table, s);
    while ((step = input_next(reader, &change, error)) == CF_MORE && !s->failure.code)
        continue;
    s->end = reader_position(reader);
    if (s->failure.code)
        *error = s->failure;
    if (s->failure.code || step == CF_FAILED || !bind_transaction(s, error))
        return false;
    for (size_t i = 0; s->last && i < BUFFER_COUNT(&s->fields, sheet_field); i++) {
        sheet_field *f = &BUFFER_ITEMS(&s->fields, sheet_field)[i];

        f->is_gone = f->table != s->last->newest;
    }
    return true;
}

bool survey_find_sources(const survey *s, const cf_change *change, field_source *sources, cf_error *error)
{
    const cf_table *table = change->table;
    const surveyed_table *t = map_get(&s->tables, identity_of(change->source->epoch, table));

    if (!map_get(&s->versions, table_version(change->source->epoch, table)))
        return fail(error, CF_ERROR_TEMPORARY, "the input changed between its readings");
    for (size_t i = 0; i < BUFFER_COUNT(&s->fields, sheet_field); i++)
        sources[i].column = -1;
    for (int i = 0; i < table->column_count; i++)
        sources[bound_field(t, &table->columns[i])] = (field_source){i, form_of(&table->columns[i])};
    return true;
}

static void free_version(void *version)
{
    cf_table_release(*(const cf_table **)version);
    free(version);
}

static void free_table(void *table)
{
    buffer_free(&((surveyed_table *)table)->fields);
    free(table);
}

void survey_free(survey *s)
{
    buffer_free(&s->fields);
    buffer_free(&s->sightings);
    map_free(&s->tables, free_table);
    map_free(&s->family, NULL);
    map_free(&s->versions, free_version);
}
