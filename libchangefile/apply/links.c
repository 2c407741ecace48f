/* Reads a table's links from the catalog, and judges what a change does to them. */
#include "apply/links.h"

#include "apply/guard.h"
#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"
#include "schema/type.h"

#include <stdlib.h>

// clang-format off
#define RELATION(oid) "(SELECT concat(CASE WHEN relkind <> 'p' THEN 'ONLY ' END, r.oid::regclass) FROM pg_class r" \
    " WHERE r.oid = " oid ")"
#define COLLATING(oid) "coalesce(' COLLATE ' || nullif(" oid ", 0)::regcollation::text, '')"

/* As the server does for a foreign key, both operands are cast to the operator's own types. */
#define COMPARING(left, operator, right) \
    "(SELECT format('%s::%s OPERATOR(%s.%s) %s::%s', " left ", " TYPE_NAME("oprleft") ", oprnamespace::regnamespace," \
    " oprname, " right ", " TYPE_NAME("oprright") ") FROM pg_operator o WHERE o.oid = " operator ")"
#define TYPE_NAME(type) \
    "(SELECT format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type y WHERE y.oid = " type ")"

/* A domain's checks are not to run again, so values are read as its base type. */
#define ROW_OF_VALUES(relation, numbers) \
    "(SELECT string_agg(format('j.vals[%s]::%s%s AS %I', place, (WITH RECURSIVE base(type, modifier, depth) AS (" \
    "   SELECT atttypid, atttypmod, 0 UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM base" \
    "   JOIN pg_type y ON y.oid = type AND typtype = 'd')" \
    "  SELECT CASE WHEN modifier < 0 THEN " TYPE_NAME("type") " ELSE format_type(type, modifier) END" \
    "  FROM base ORDER BY depth DESC LIMIT 1), " COLLATING("attcollation") ", attname), ', ')" \
    " FROM " COLUMNS(relation, numbers) ")"
#define COLUMNS(relation, numbers) \
    "unnest(" numbers ") WITH ORDINALITY u(number, place)" \
    " JOIN pg_attribute ON attrelid = " relation " AND attnum = number"

/* A partition has its parent's constraints under other numbers, and the same names. */
#define OWN_NUMBERS \
    "(SELECT string_agg((SELECT attnum::text FROM pg_attribute own WHERE own.attrelid = $1" \
    "  AND own.attname = pg_attribute.attname), ' ' ORDER BY place) FROM " COLUMNS("own", "own_numbers") ")"

#define FOREIGN_CONDITION(left, operators, right, collation) \
    "(SELECT string_agg(" COMPARING("format('" left ".%I', pa.attname)", operators "[place]", right) \
    "  || " COLLATING(collation) ", ' AND ') FROM generate_subscripts(confkey, 1) place" \
    " JOIN pg_attribute pa ON pa.attrelid = confrelid AND pa.attnum = confkey[place]" \
    " JOIN pg_attribute ca ON ca.attrelid = conrelid AND ca.attnum = conkey[place])"
#define CHILDS_COLLATION \
    "CASE WHEN pa.attcollation = 0 OR EXISTS (SELECT FROM pg_collation l WHERE NOT collisdeterministic" \
    " AND l.oid IN (pa.attcollation, ca.attcollation)) THEN pa.attcollation ELSE ca.attcollation END"

#define INDEX_CONDITION \
    "(SELECT string_agg(concat('(', " COMPARING("'p.e' || place", "coalesce(conexclop[place], (SELECT amopopr" \
    "   FROM pg_opclass l JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype" \
    "   AND amoprighttype = opcintype AND amopstrategy = 3 WHERE l.oid = indclass[place - 1]))", "'c.e' || place") "," \
    "  " COLLATING("indcollation[place - 1]") ", CASE WHEN (to_jsonb(i) ->> 'indnullsnotdistinct')::bool" \
    "  THEN format(' OR p.e%1$s IS NULL AND c.e%1$s IS NULL', place) END, ')'), ' AND ')" \
    " FROM generate_series(1, indnkeyatts) place)"

#define CHILD_LABEL \
    "coalesce((SELECT format('pg_catalog.concat(%L, pg_catalog.concat_ws('', '', %s), '')'')'," \
    "  'key (' || string_agg(quote_ident(attname), ', ' ORDER BY place) || ')=('," \
    "  string_agg(format('c.%I', attname), ', ' ORDER BY place))" \
    " FROM pg_constraint pk CROSS JOIN " COLUMNS("pk.conrelid", "pk.conkey") \
    " WHERE pk.conrelid = k.conrelid AND pk.contype = 'p'" \
    " HAVING count(*) > 0), 'pg_catalog.concat(''row '', ROW(c.*))')"

#define CHILD_IS_INDEXED \
    "NOT EXISTS (SELECT FROM pg_class r WHERE relkind = 'r'" \
    " AND r.oid = ANY (conrelid || ARRAY(SELECT relid::oid FROM pg_partition_tree(conrelid)))" \
    " AND NOT EXISTS (SELECT FROM pg_index x JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum = x.indkey[0]" \
    "  WHERE x.indrelid = r.oid AND x.indisvalid" \
    "  AND (x.indpred IS NULL OR pg_get_expr(x.indpred, r.oid) = format('(%I IS NOT NULL)', a.attname))" \
    "  AND a.attname IN (SELECT attname FROM " COLUMNS("conrelid", "conkey") ")))"

static const named_query any_query = {
    "has_links",
    "SELECT FROM pg_class WHERE oid = $1 AND (relhastriggers OR relkind = 'p')"};

static const named_query links_query = {
    "table_links",
    "WITH above(oids) AS (SELECT $1::oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors($1::oid))),"
    " family(oids) AS (SELECT oids || ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) FROM above)"
    " SELECT k.oid, side, conname, " OWN_NUMBERS ", other, array_to_string(other_numbers, ' '),"
    " quote_literal(other::regclass::text),"
    " (SELECT quote_literal(string_agg(quote_ident(attname), ', ' ORDER BY place))"
    "  FROM " COLUMNS("parent", "coalesce(confkey, own_numbers)") "),"
    " " RELATION("CASE WHEN own = ANY (above.oids) THEN $1 ELSE own END") ","
    " " RELATION("conrelid") ", " RELATION("parent") ","
    " (SELECT 'ARRAY[' || string_agg(format('CASE pg_catalog.num_nulls(t.%1$I) OPERATOR(pg_catalog.=) 0 WHEN true"
    " THEN pg_catalog.concat(t.%1$I) COLLATE pg_catalog.\"C\" END', attname), ', ' ORDER BY place) || ']'"
    "  FROM " COLUMNS("own", "own_numbers") "),"
    " " ROW_OF_VALUES("conrelid", "CASE side WHEN 'u' THEN own_numbers ELSE conkey END") ","
    " " ROW_OF_VALUES("confrelid", "confkey") ","
    " CASE side WHEN 'u' THEN " INDEX_CONDITION " ELSE"
    "  " FOREIGN_CONDITION("p", "conpfeqop", "format('c.%I', ca.attname)", "pa.attcollation") " END,"
    " " FOREIGN_CONDITION("p", "conpfeqop", "format('c.%I', ca.attname)", CHILDS_COLLATION) ","
    " " FOREIGN_CONDITION("t", "conppeqop", "format('p.%I', pa.attname)", "pa.attcollation") ","
    " (SELECT string_agg(format('%s AS e%s', pg_get_indexdef(conindid, place, false), place), ', ')"
    "  FROM generate_series(1, indnkeyatts) place),"
    " coalesce(pg_get_expr(indpred, indrelid), 'true'), " CHILD_LABEL ","
    " confmatchtype = 'f', " CHILD_IS_INDEXED ", indexprs IS NOT NULL OR indpred IS NOT NULL,"
    " contype = 'f' AND (to_jsonb(k) ->> 'conperiod')::bool, confupdtype, confdeltype"
    " FROM above, family, pg_constraint k LEFT JOIN pg_index i ON indexrelid = conindid AND contype <> 'f',"
    " LATERAL (SELECT 'c', conrelid, conkey, confrelid, confkey, confrelid WHERE contype = 'f'"
    "  UNION ALL SELECT 'p', confrelid, confkey, conrelid, conkey, confrelid WHERE contype = 'f'"
    "  UNION ALL SELECT 'u', conrelid, ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = conrelid AND attnum > 0"
    "   AND (attnum = ANY (conkey) OR concat(indexprs, indpred) ~ (':varattno ' || attnum || ' ')) ORDER BY 1),"
    "   conrelid, '{}', conrelid WHERE contype IN ('p', 'u', 'x') AND condeferrable"
    "  OFFSET 0) sides(side, own, own_numbers, other, other_numbers, parent)"
    " WHERE (conrelid = ANY (family.oids) OR confrelid = ANY (family.oids)) AND own = ANY (family.oids)"
    " AND conparentid = 0 AND (to_jsonb(k) ->> 'conenforced')::bool IS NOT FALSE ORDER BY 1, 2"};
// clang-format on

/* A row of the result, field by field. */
typedef struct fields {
    const PGresult *result;
    int row;
    int next;
    arena *memory;
} fields;

static const char *next_text(fields *f)
{
    return arena_string(f->memory, PQgetvalue(f->result, f->row, f->next++));
}

static column_numbers next_numbers(fields *f)
{
    char *at = PQgetvalue(f->result, f->row, f->next++);
    int *numbers = arena_zeroed(f->memory, strlen(at) + 1, sizeof *numbers);
    int count = 0;

    while (numbers && *at)
        numbers[count++] = (int)strtol(at, &at, 10);
    return (column_numbers){numbers, count};
}

static void read_link(fields *f, constraint_link *l)
{
    const char **pieces[] = {&l->other_label,     &l->columns_label, &l->own_relation, &l->child_relation,
                             &l->parent_relation, &l->values,        &l->child_row,    &l->parent_row,
                             &l->finds_parent,    &l->finds_child,   &l->same_parent,  &l->indexed,
                             &l->predicate,       &l->child_label};
    bool *flags[] = {&l->matches_full, &l->child_is_indexed, &l->has_expressions, &l->has_period};

    l->constraint = (uint32_t)field_number(f->result, f->row, f->next++);
    l->side = (link_side)*next_text(f);
    l->name = next_text(f);
    l->columns = next_numbers(f);
    l->other_oid = (uint32_t)field_number(f->result, f->row, f->next++);
    l->other_columns = next_numbers(f);
    for (size_t i = 0; i < LENGTH(pieces); i++)
        *pieces[i] = next_text(f);
    for (size_t i = 0; i < LENGTH(flags); i++)
        *flags[i] = field_flag(f->result, f->row, f->next++);
    l->on_update = *next_text(f);
    l->on_delete = *next_text(f);
}

static const char *key_condition(const cf_table *actual, column_numbers key, arena *memory)
{
    buffer sql = {0};
    bool is_whole = key.count > 0;

    for (int i = 0; i < key.count; i++) {
        int index = table_column_numbered(actual, key.items[i]);

        if (!(is_whole = index >= 0))
            break;
        buffer_string(&sql, i ? " AND t." : "t.");
        escape_identifier(&sql, actual->columns[index].name);
        type_append_equals(&sql, &actual->columns[index]);
        buffer_printf(&sql, " j.key[%d]::", i + 1);
        type_append_sql(&sql, &actual->columns[index].base_type, false);
    }

    const char *condition = is_whole ? arena_take_text(memory, &sql) : NULL;

    buffer_free(&sql);
    return condition;
}

bool links_read(target *on, const cf_table *actual, column_numbers key, arena *memory, table_links *out,
                cf_error *error)
{
    cf_label oid = number_label(actual->oid);
    PGresult *result = session_prepared(&on->session, &any_query, error, oid.text, NULL);

    if (PQntuples(result) > 0) {
        PQclear(result);
        result = session_prepared(&on->session, &links_query, error, oid.text, NULL);
    }
    if (!result)
        return false;
    *out = (table_links){.items = arena_zeroed(memory, (size_t)PQntuples(result), sizeof(constraint_link)),
                         .finds_row = key_condition(actual, key, memory)};
    for (; !memory->failed && out->count < PQntuples(result); out->count++)
        read_link(&(fields){result, out->count, 0, memory}, &out->items[out->count]);
    PQclear(result);
    return !memory->failed || fail_memory(error);
}

bool link_guard_other(const constraint_link *l, target *on, cf_error *error)
{
    const cf_table *other = NULL;
    guard g = {0};

    if (!target_find_table(on, NULL, l->other_oid, &other, error))
        return false;
    if (!other)
        return true;
    /* Their casts may run. */
    for (int i = 0; i < l->other_columns.count; i++) {
        int index = table_column_numbered(other, l->other_columns.items[i]);

        if (index >= 0 && !type_is_builtin(&other->columns[index].base_type))
            trust_add_type(&g.subject, other->columns[index].base_type.schema, other->columns[index].base_type.name);
    }

    bool done = guard_pass_for_reading(&g, on, other, error);

    cf_table_release(other);
    return done;
}

void link_hint_at_privileges(const constraint_link *l, const target *on, cf_error *error)
{
    const char *other = l->side == LINK_PARENT ? l->child_relation : l->parent_relation;
    buffer role = {0};

    if (!target_lacks_table_privilege(on, error))
        return;
    escape_identifier(&role, PQuser(on->session.connection));
    with_hint(error, "As its owner: GRANT SELECT%s ON %s TO %s;", l->side == LINK_CHILD ? ", UPDATE" : "",
              other + (strncmp(other, "ONLY ", strlen("ONLY ")) == 0 ? strlen("ONLY ") : 0), buffer_text(&role));
    buffer_free(&role);
}

static const cf_column *actual_column(const bound_table *t, int number)
{
    int index = table_column_numbered(t->actual, number);

    return index < 0 ? NULL : &t->actual->columns[index];
}

int link_source_column(const bound_table *t, int number)
{
    const cf_column *column = actual_column(t, number);

    return column ? cf_table_find_column(t->target.source, column->name) : -1;
}

/* Only a value by which the row is found is sure to be the target's. */
static const cf_value *sure_old_value(const cf_change *change, int column)
{
    if (table_key_has(change->table, column))
        return parameter_value((parameter){column, PARAMETER_OLD}, change->old_row, change->new_row);
    return change->old_row && change->old_row[column].cell != CF_UNCHANGED &&
                   (change->table->key_count == 0 || (change->transaction->flags & CF_GUARDED))
               ? &change->old_row[column]
               : NULL;
}

bool link_is_assigned(const constraint_link *l, const bound_table *t, const cf_change *update)
{
    for (int i = 0; i < l->columns.count; i++) {
        const cf_column *actual = actual_column(t, l->columns.items[i]);
        int column = link_source_column(t, l->columns.items[i]);
        const cf_value *old_value = column < 0 ? NULL : sure_old_value(update, column);

        if (actual && actual->generated)
            return true;
        if (column >= 0 && update->new_row[column].cell != CF_UNCHANGED &&
            !(old_value && value_identical(old_value, &update->new_row[column])))
            return true;
    }
    return false;
}

bool link_is_known(const constraint_link *l, const bound_table *t, const cf_change *change, bool after)
{
    for (int i = 0; i < l->columns.count; i++) {
        int column = link_source_column(t, l->columns.items[i]);

        if (column < 0 || t->target.columns[column].generated ||
            !((after && change->new_row[column].cell != CF_UNCHANGED) || sure_old_value(change, column)))
            return false;
    }
    return true;
}
