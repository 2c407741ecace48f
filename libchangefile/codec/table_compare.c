/* Questions about table definitions. */
#include "codec/table.h"

#include "codec/value.h"

int cf_table_find_column(const cf_table *table, const char *name)
{
    for (int i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return i;
    return -1;
}

int table_column_numbered(const cf_table *table, int number)
{
    int i = number < table->column_count ? number - 1 : table->column_count - 1;

    while (i >= 0 && table->columns[i].number > number)
        i--;
    return i >= 0 && table->columns[i].number == number ? i : -1;
}

bool table_same_name(const cf_table *a, const cf_table *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->schema, b->schema) == 0;
}

bool type_is_builtin(const cf_type_name *type)
{
    return strcmp(type->schema, "pg_catalog") == 0;
}

cf_type type_storage(const cf_type_name *type)
{
    if (type->array || !type_is_builtin(type))
        return CF_OTHER;
    if (strcmp(type->name, "varchar") == 0 || strcmp(type->name, "bpchar") == 0)
        return CF_TEXT;
    for (int storage = CF_BOOL; storage <= CF_JSONB; storage++)
        if (strcmp(type->name, storage_rules[storage].name) == 0)
            return (cf_type)storage;
    return CF_OTHER;
}

static bool keys_are_kept(const cf_table *from, const cf_table *to, bool primary)
{
    for (int i = 0; i < from->column_count; i++) {
        const cf_column *column = &from->columns[i];

        if (!(primary ? column->primary_key_position > 0 : column->in_replica_identity))
            continue;

        int other = table_column_numbered(to, column->number);
        if (other < 0 || (primary ? to->columns[other].primary_key_position != column->primary_key_position
                                  : !to->columns[other].in_replica_identity))
            return false;
    }
    return true;
}

bool table_same_primary_key(const cf_table *a, const cf_table *b)
{
    return a->deferrable_key == b->deferrable_key && keys_are_kept(a, b, true) && keys_are_kept(b, a, true);
}

bool table_same_identity(const cf_table *a, const cf_table *b)
{
    return a->replica_identity == b->replica_identity &&
           (a->replica_identity != 'i' || (keys_are_kept(a, b, false) && keys_are_kept(b, a, false)));
}

bool table_same_parent(const cf_table *a, const cf_table *b)
{
    return (a->ancestor_count ? a->ancestors[0].oid : 0) == (b->ancestor_count ? b->ancestors[0].oid : 0) &&
           strcmp(a->partition_bound, b->partition_bound) == 0;
}

bool schema_is_reserved(const char *schema)
{
    return strncmp(schema, "pg_", 3) == 0 || strcmp(schema, "information_schema") == 0 ||
           strcmp(schema, "changefile") == 0 || strcmp(schema, "pgrepack_fmt") == 0;
}

bool table_key_has(const cf_table *table, int column)
{
    for (int i = 0; i < table->key_count; i++)
        if (table->key[i] == column)
            return true;
    return false;
}
