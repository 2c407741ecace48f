/* Only the target knows what there is on such a column, so it words the statements. */
#include "replay/excluded.h"

#include "base/escape.h"
#include "codec/table.h"

bool column_is_newly_excluded(const cf_table *before, int column, const cf_table *now)
{
    for (int i = 0; i < now->excluded_count; i++)
        if (now->excluded[i] == before->columns[column].number)
            return true;
    return false;
}

bool excluded_forget(schema_sync *sync, tracked_table *tracked, const cf_table *now, cf_error *error)
{
    cf_table description = *tracked->table;
    bool omitted[CF_MAX_COLUMNS];
    bool omits = false;

    for (int i = 0; i < description.column_count; i++)
        omits |= omitted[i] = column_is_newly_excluded(tracked->table, i, now);
    if (!omits)
        return true;

    arena memory = {0};
    cf_column *columns = arena_copy(&memory, description.columns, (size_t)description.column_count * sizeof *columns);
    const cf_table *narrowed = NULL;

    if (columns || fail_memory(error)) {
        description.columns = columns;
        description.excluded = now->excluded;
        description.excluded_count = now->excluded_count;
        table_omit_columns(&description, columns, omitted);
        narrowed = cf_table_create(&description, error);
    }

    bool done = narrowed && tracked_bind(sync, tracked, narrowed, NULL, error);

    cf_table_release(narrowed);
    arena_free(&memory);
    return done;
}

/* A partition's constraints are mostly its root's. Below the whole schema, all but the key are the target's own. */
void excluded_append_query(buffer *sql, table_place place, const char *column, follow_level level)
{
    bool is_whole = level == FOLLOW_ALL;
    buffer name = {0};

    escape_quoted(&name, place.schema, '"');
    buffer_char(&name, '.');
    escape_quoted(&name, place.name, '"');
    buffer_string(sql, "WITH given(id, name) AS (VALUES (to_regclass(");
    escape_literal(sql, buffer_span(&name));
    buffer_string(sql, "), ");
    escape_literal(sql, span_of(column));
    buffer_printf(
        sql,
        "::name)), family(id, level) AS (SELECT id, 0 FROM given WHERE pg_partition_root(id) IS NULL"
        " UNION ALL SELECT relid, level FROM given, pg_partition_tree(pg_partition_root(id))),"
        " col AS (SELECT f.id, level, a.*, relkind FROM family f JOIN pg_attribute a ON attrelid = f.id"
        "  JOIN pg_class c ON c.oid = f.id WHERE attname = (SELECT name FROM given)),"
        " idx AS (SELECT id, i.* FROM col JOIN pg_index i ON indrelid = id AND attnum = ANY (indkey))"
        " SELECT statement FROM ("
        "SELECT 1, 0, format('ALTER TABLE ONLY %%s REPLICA IDENTITY DEFAULT', id) FROM idx WHERE indisreplident"
        " UNION ALL SELECT 2, -level, format('ALTER TABLE %%s DROP CONSTRAINT IF EXISTS %%I%s', id, conname)"
        "  FROM col JOIN pg_constraint ON conrelid = id AND attnum = ANY (conkey) WHERE contype IN (%s)"
        "  AND coninhcount = 0 AND conparentid = 0"
        " UNION ALL SELECT 3, 0, format('DROP INDEX IF EXISTS %%s CASCADE', indexrelid::regclass) FROM idx"
        "  WHERE %s AND indisunique AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)"
        " UNION ALL SELECT DISTINCT 4, level, format('ALTER TABLE %%s ALTER %%I DROP EXPRESSION IF EXISTS', id, g.attname)"
        "  FROM col JOIN pg_attribute g ON g.attrelid = id AND g.attgenerated = 's' AND g.attinhcount = 0"
        "  JOIN pg_attrdef e ON (adrelid, adnum) = (id, g.attnum) JOIN pg_depend d"
        "  ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, id, col.attnum) AND (classid, objid, objsubid)"
        "  IN (('pg_attrdef'::regclass, e.oid, 0), ('pg_class'::regclass, id, g.attnum)) WHERE %s"
        " UNION ALL SELECT 5, level, format('ALTER TABLE %%s%%s ALTER %%I DROP NOT NULL',"
        "  CASE relkind WHEN 'r' THEN 'ONLY ' END, id, attname) FROM col WHERE attnotnull AND attidentity = ''"
        ") s(step, level, statement) ORDER BY step, level",
        is_whole ? " CASCADE" : "", is_whole ? "'p', 'u', 'x', 'c'" : "'p'", is_whole ? "true" : "false",
        is_whole ? "true" : "false");
    sql->failed |= name.failed;
    buffer_free(&name);
}
