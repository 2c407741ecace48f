/* The enum may be inside a domain, an array, a range or a composite type. */
#include "apply/scatter.h"

#include "codec/table.h"

static const named_query root_query = {
    "scattering_root",
    "WITH RECURSIVE reached(root, depth, type) AS ("
    " SELECT relid, depth, atttypid FROM pg_partition_ancestors($1::oid) WITH ORDINALITY a(relid, depth)"
    "  JOIN pg_partitioned_table ON partrelid = relid AND partstrat = 'h' JOIN pg_attribute ON attrelid = relid"
    "  AND (attnum = ANY (partattrs) OR partexprs::text ~ (':varattno ' || attnum || ' ')) WHERE depth > 1"
    " UNION SELECT root, depth, part FROM reached JOIN pg_type y ON y.oid = type AND type >= 16384, LATERAL ("
    "  VALUES (typbasetype), (typelem) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid"
    "  UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) parts(part))"
    " SELECT root::oid, (SELECT count(*) FROM pg_partition_tree(root) WHERE isleaf) FROM reached"
    " JOIN pg_type y ON y.oid = type AND typtype = 'e' ORDER BY depth DESC LIMIT 1"};

bool scatter_find(target *t, const cf_table *actual, scatter *found, cf_error *error)
{
    bool has_own_type = false;

    *found = (scatter){0};
    for (int i = 0; actual->ancestor_count > 0 && i < actual->column_count; i++)
        has_own_type |= !type_is_builtin(&actual->columns[i].base_type);
    if (!has_own_type)
        return true;

    PGresult *result = session_prepared(&t->session, &root_query, error, number_label(actual->oid).text, NULL);
    bool done = result && (PQntuples(result) == 0 ||
                           target_find_table(t, NULL, (uint32_t)field_number(result, 0, 0), &found->root, error));

    found->leaf_count = found->root ? (int)field_number(result, 0, 1) : 0;
    PQclear(result);
    return done;
}
