/* Tables, enums and schemas, as the statements so far leave them. */
#include "schema/model.h"

#include "codec/table.h"

#include <stdlib.h>
#include <xxhash.h>

static uint64_t hash_of(const char *schema, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(schema, strlen(schema)));
}

static bool find_table(void *context, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error)
{
    target_model *t = context;
    const uint32_t *named = place ? map_get(&t->by_name, hash_of(place->schema, place->name)) : &oid;
    const cf_table *table = named ? map_get(&t->tables, *named) : NULL;
    bool moved_on =
        table && place && (strcmp(table->name, place->name) != 0 || strcmp(table->schema, place->schema) != 0);

    (void)error;
    *found = moved_on ? NULL : cf_table_retain(table);
    return true;
}

static bool record_table(void *context, const cf_table *description, cf_error *error)
{
    target_model *t = context;
    const cf_table *table = description->name ? cf_table_create(description, error) : NULL;

    cf_table_release(map_remove(&t->tables, description->oid));
    if (!table)
        return !description->name;
    if (!map_put(&t->tables, table->oid, (void *)table, error)) {
        cf_table_release(table);
        return false;
    }

    uint32_t *named = map_ensure(&t->by_name, hash_of(table->schema, table->name), sizeof *named, error);
    if (named)
        *named = table->oid;
    return named != NULL;
}

static bool find_type(void *context, const cf_type_name *type, bool *exists, buffer *labels, cf_error *error)
{
    const buffer *tracked = map_get(&((target_model *)context)->enums, hash_of(type->schema, type->name));

    (void)error;
    *exists = tracked || type->kind != 'e';
    if (tracked)
        buffer_append(labels, tracked->data, tracked->size);
    return true;
}

static bool record_type(void *context, const cf_column *column, cf_error *error)
{
    target_model *t = context;
    buffer *labels =
        map_ensure(&t->enums, hash_of(column->base_type.schema, column->base_type.name), sizeof *labels, error);

    if (!labels)
        return false;
    labels->size = 0;
    for (int i = 0; i < column->label_count; i++)
        buffer_append(labels, column->labels[i].name, strlen(column->labels[i].name) + 1);
    return buffer_check(labels, error);
}

/* A schema is created, if it does not exist, the first time that it is asked for. */
static bool find_schema(void *context, const char *schema, bool *exists, cf_error *error)
{
    target_model *t = context;

    *exists = strcmp(schema, "public") == 0 || map_get(&t->schemas, hash_of(schema, ""));
    return map_put(&t->schemas, hash_of(schema, ""), t, error);
}

static bool primary_key_name(void *context, const cf_table *actual, buffer *name, cf_error *error)
{
    (void)context;
    buffer_printf(name, "pkey_%u", actual->oid);
    return buffer_check(name, error);
}

static bool execute(void *context, const char *sql, bool apart, cf_error *error)
{
    target_model *t = context;

    (void)error;
    t->emit(t->context, sql, apart);
    return true;
}

schema_target model_interface(target_model *target)
{
    return (schema_target){
        .context = target,
        .find_table = find_table,
        .find_type = find_type,
        .find_schema = find_schema,
        .primary_key_name = primary_key_name,
        .execute = execute,
        .record_table = record_table,
        .record_type = record_type,
    };
}

static void release_table(void *table)
{
    cf_table_release(table);
}

void model_free(target_model *target)
{
    map_free(&target->tables, release_table);
    map_free(&target->by_name, free);
    map_free(&target->enums, buffer_release);
    map_free(&target->schemas, NULL);
}
