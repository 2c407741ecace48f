/* They are made of the xmin of catalog rows, so a change that was taken back shows too. */
#include "capture/fingerprints.h"

#include "base/bytes.h"
#include "codec/frame.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_SERVER_WITH_PUBLISHED_SCHEMAS = 150000 };

/* As stored: the OID, the hash, flags, the count of limits, and a number for each limit. */
enum { HASH_AT = 4, FLAGS_AT = 12, LIMIT_COUNT_AT = 13, LIMITS_AT = 17, DIGEST_SIZE = 16 };
enum { IS_PUBLISHED = 1, MAY_HIDE_LISTING = 2 };

// clang-format off
#define CHANGERS "sum(xmax::text::int8) FILTER (WHERE xmax <> 0)"
#define WRITERS(catalog, condition) \
    " UNION ALL SELECT count(*), sum(xmin::text::int8), " CHANGERS " FROM " catalog " WHERE " condition
#define LASTING(relation) relation " NOT IN (TABLE passing)"
#define NOT_TEMPORARY(schema) "oid >= 16384 AND " schema " NOT IN (TABLE temporary)"

/* VACUUM FULL replaces the row in pg_class, so there the values count. */
#define DIGEST_SQL(more) \
    "WITH temporary AS (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_')," \
    " passing AS (SELECT oid FROM pg_class WHERE oid >= 16384 AND (relpersistence = 't' OR relnamespace = 99))," \
    " classes AS (SELECT bit_xor(hashtextextended(concat_ws(' ', oid, relname, relnamespace, relowner, relacl," \
    "  reloptions, relam, reltablespace, relrowsecurity, relforcerowsecurity, relreplident, relpersistence," \
    "  reloftype, CASE relkind WHEN 'm' THEN relfilenode END), 0)) AS meaning, sum(xmin::text::int8) AS writers, " \
    CHANGERS " AS changers FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't' AND relnamespace <> 99)" \
    " SELECT pg_current_snapshot(), (SELECT writers FROM classes)," \
    " hashtextextended(string_agg((size, writers)::text, ''), 0), EXISTS (TABLE pg_replication_origin)," \
    " sum(changers) FROM (SELECT meaning AS size, 0::numeric AS writers, changers FROM classes" \
    WRITERS("pg_namespace", "oid NOT IN (TABLE temporary)") \
    WRITERS("pg_attribute", "attrelid >= 16384 AND attnum > 0 AND " LASTING("attrelid")) \
    WRITERS("pg_attrdef", LASTING("adrelid")) WRITERS("pg_inherits", LASTING("inhrelid")) \
    WRITERS("pg_index", "indexrelid >= 16384 AND " LASTING("indexrelid")) \
    WRITERS("pg_trigger", LASTING("tgrelid")) WRITERS("pg_policy", LASTING("polrelid")) \
    WRITERS("pg_rewrite", "oid >= 16384 AND " LASTING("ev_class")) WRITERS("pg_sequence", LASTING("seqrelid")) \
    WRITERS("pg_type", NOT_TEMPORARY("typnamespace")) WRITERS("pg_proc", NOT_TEMPORARY("pronamespace")) \
    WRITERS("pg_constraint", NOT_TEMPORARY("connamespace")) WRITERS("pg_collation", NOT_TEMPORARY("collnamespace")) \
    WRITERS("pg_statistic_ext", NOT_TEMPORARY("stxnamespace")) WRITERS("pg_enum", "true") \
    WRITERS("pg_extension", "true") WRITERS("pg_description", "objoid >= 16384 OR objoid = 2200") \
    WRITERS("pg_publication", "true") WRITERS("pg_publication_rel", "true") more ") p"

#define FACT(owner, text, row) " SELECT " owner ", hashtextextended(concat_ws(' ', " text "), 0), age(" row ".xmin)"
#define ROW_FACT(owner, text, row) FACT(owner, text ", " row ".xmin", row)

/* The type of each column, with itself and with each type inside it. */
#define USED_TYPES_SQL \
    "WITH RECURSIVE used(root, id) AS (SELECT DISTINCT atttypid, atttypid FROM pg_attribute" \
    "  WHERE attrelid >= 16384 AND atttypid >= 16384" \
    "  UNION SELECT root, inner_id FROM used JOIN pg_type t ON t.oid = id, LATERAL (SELECT atttypid FROM pg_attribute" \
    "  WHERE attrelid = typrelid AND attnum > 0 UNION ALL VALUES (typelem), (typbasetype) UNION ALL SELECT rngsubtype" \
    "  FROM pg_range WHERE rngtypid = id OR rngmultitypid = id) i(inner_id) WHERE inner_id >= 16384),"

/* The tables and schemas that the publication $1 lists. */
#define PUBLICATION_SQL(schemas) \
    " listed AS (SELECT r.oid, r.xmin, r.xmax, prrelid FROM pg_publication_rel r" \
    "  JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1), schemas(oid, xmin, xmax, pnnspid) AS (" schemas ")"
#define HAS_ALL_TABLES_SQL "(SELECT puballtables FROM pg_publication WHERE pubname = $1)"
#define NO_SCHEMAS_SQL "SELECT oid, xmin, xmax, oid FROM pg_publication WHERE false"
#define SCHEMAS_SQL "SELECT n.oid, n.xmin, n.xmax, pnnspid FROM pg_publication_namespace n" \
    " JOIN pg_publication p ON p.oid = pnpubid WHERE pubname = $1"

/*
 * What the values of each type in use mean, and what the publication $1 has. With stale statistics the planner would
 * compute `common` again for each table.
 */
#define TYPES_AND_PUBLICATION_SQL(schemas) USED_TYPES_SQL \
    " types AS (SELECT root, bit_xor(hash) AS hash, min(age) AS age FROM (" \
    FACT("root", "id, typname, nspname, typnotnull", "t") \
    "  FROM used JOIN pg_type t ON t.oid = id JOIN pg_namespace n ON n.oid = typnamespace" \
    " UNION ALL" ROW_FACT("root", "e.oid", "e") " FROM used JOIN pg_enum e ON enumtypid = id" \
    " UNION ALL" ROW_FACT("root", "c.oid", "c") " FROM used JOIN pg_constraint c ON contypid = id" \
    " UNION ALL" ROW_FACT("root", "id, attnum", "a") \
    "  FROM used JOIN pg_type t ON t.oid = id JOIN pg_attribute a ON attrelid = typrelid AND attnum > 0" \
    "  ) f(root, hash, age) GROUP BY root)," \
    PUBLICATION_SQL(schemas) "," \
    " common(nothing, hash, age) AS MATERIALIZED (" ROW_FACT("0", "p.oid", "p") \
    "  FROM pg_publication p WHERE pubname = $1)"

/* Each table that has a parent, with itself and with each ancestor. */
#define LINEAGE_SQL \
    " lineage(root, id) AS (SELECT inhrelid, inhrelid FROM pg_inherits" \
    "  UNION SELECT root, inhparent FROM lineage JOIN pg_inherits ON inhrelid = id)"

/* The listings through which the publication has a table that it does not list itself. */
#define ROUTES_SQL \
    " routes AS (SELECT * FROM (SELECT root, l.oid, l.xmin, l.xmax FROM lineage JOIN listed l ON prrelid = id" \
    "  JOIN pg_partitioned_table ON partrelid = id" \
    "  UNION SELECT root, s.oid, s.xmin, s.xmax FROM (TABLE lineage UNION ALL SELECT oid, oid FROM pg_class) family" \
    "  JOIN pg_class a ON a.oid = id AND (id = root OR relkind = 'p') JOIN schemas s ON pnnspid = relnamespace) r" \
    "  WHERE root NOT IN (SELECT prrelid FROM listed))"

#define IS_CODE "refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)"
#define VERSION(id, row) "hashtext(concat_ws(' ', " id ", " row ".xmin))::oid"

/*
 * What a target holds rows to, or computes them with, until the next snapshot: constraints, the partitions beside a
 * default one, and functions. The server does not know what a function's text calls, so there a name is enough.
 */
#define LIMITS_SQL \
    " rules(owner, class, id) AS (" \
    "  SELECT indrelid, 'pg_class'::regclass::oid, indexrelid FROM pg_index" \
    "  WHERE (indisunique OR indisexclusion) AND NOT indisprimary AND indrelid >= 16384" \
    "  UNION ALL SELECT conrelid, tableoid, oid FROM pg_constraint WHERE contype = 'c')," \
    " uses AS (SELECT owner, refclassid AS class, refobjid AS id FROM (TABLE rules" \
    "  UNION ALL SELECT attrelid, c.tableoid, c.oid FROM used JOIN pg_constraint c ON contypid = id" \
    "  JOIN pg_attribute ON atttypid = root" \
    "  UNION ALL SELECT attrelid, o.* FROM pg_attribute JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)," \
    "  LATERAL (VALUES (d.tableoid, d.oid), ('pg_class'::regclass, attrelid)) o WHERE attgenerated = 's') r" \
    "  JOIN pg_depend ON (classid, objid) = (class, id) WHERE " IS_CODE ")," \
    " calls(root, class, id) AS (SELECT id, class, id FROM uses UNION SELECT root, next.* FROM calls, LATERAL (" \
    "  SELECT refclassid, refobjid FROM pg_depend WHERE (classid, objid) = (class, id) AND " IS_CODE \
    "  UNION ALL SELECT q.tableoid, q.oid FROM pg_proc p, pg_proc q WHERE (p.tableoid, p.oid) = (class, id)" \
    "  AND q.oid >= 16384 AND strpos(lower(p.prosrc), lower(q.proname)) > 0) next)," \
    " limits AS (SELECT owner, string_agg(id::text, ' ' ORDER BY id) AS ids FROM (SELECT owner, id FROM rules" \
    "  UNION SELECT owner, " VERSION("p.oid", "p") " FROM uses u JOIN calls c ON root = u.id" \
    "  JOIN pg_proc p ON (p.tableoid, p.oid) = (c.class, c.id)" \
    "  UNION SELECT root, " VERSION("inhrelid", "i") " FROM lineage JOIN pg_partitioned_table ON partdefid = id" \
    "  JOIN pg_inherits i ON inhparent = partrelid) l GROUP BY owner)"

/*
 * A table's row type is written when it is renamed or moved. Unless the publication lists the table itself, that can
 * have been unlogged for a while, which shows only in its file, or be published by the schema of an ancestor.
 */
#define FINGERPRINTS_SQL(schemas, may_hide_listing) \
    TYPES_AND_PUBLICATION_SQL(schemas) "," LINEAGE_SQL "," ROUTES_SQL "," LIMITS_SQL "," \
    " facts AS (SELECT owner, bit_xor(hash) AS hash, min(age) AS age FROM (" \
    ROW_FACT("c.oid", "nspname, relreplident, l.oid, l.xmin, CASE WHEN l.oid IS NULL THEN relfilenode END", "t") \
    "  FROM pg_class c JOIN pg_type t ON t.oid = reltype JOIN pg_namespace n ON n.oid = relnamespace" \
    "  LEFT JOIN listed l ON prrelid = c.oid WHERE c.oid >= 16384" \
    " UNION ALL SELECT c.oid, 0, age(coalesce(l.xmin, c.xmin)) FROM pg_class c LEFT JOIN listed l ON prrelid = c.oid" \
    " UNION ALL" ROW_FACT("attrelid", "attnum", "a") " FROM pg_attribute a WHERE attrelid >= 16384 AND attnum > 0" \
    " UNION ALL SELECT attrelid, hashint8extended(hash, attnum), age FROM pg_attribute JOIN types ON root = atttypid" \
    " UNION ALL" ROW_FACT("root", "id, inhparent, inhseqno", "i") " FROM lineage JOIN pg_inherits i ON inhrelid = id" \
    " UNION ALL" ROW_FACT("root", "id", "t") " FROM lineage JOIN pg_class a ON a.oid = id JOIN pg_type t" \
    "  ON t.oid = a.reltype JOIN pg_class c ON c.oid = root LEFT JOIN listed l ON prrelid = root" \
    "  WHERE a.relnamespace <> c.relnamespace AND l.oid IS NULL" \
    " UNION ALL" ROW_FACT("root", "r.oid", "r") " FROM routes r" \
    " UNION ALL" FACT("indrelid", "indkey, indisprimary, indisreplident, indimmediate", "i") \
    "  FROM pg_index i WHERE indisprimary OR indisreplident) f(owner, hash, age) GROUP BY owner)" \
    " SELECT c.oid, CASE WHEN least(f.age, common.age) <= (SELECT age(catalog_xmin) FROM pg_replication_slots" \
    "  WHERE slot_name = $2) THEN 0 ELSE f.hash # coalesce(common.hash, 0) | 1 END, ids," \
    " " HAS_ALL_TABLES_SQL " OR c.oid IN (SELECT prrelid FROM listed UNION ALL SELECT root FROM routes), " \
    may_hide_listing \
    " FROM pg_class c JOIN facts f ON f.owner = c.oid LEFT JOIN limits l ON l.owner = c.oid LEFT JOIN common ON true" \
    " WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND relrewrite = 0 AND c.oid >= 16384"

/* Row filters came with 15, as published schemas did. */
#define MAY_HIDE_LISTING_SQL "relispartition AND relkind = 'r' AND c.oid NOT IN (SELECT prrelid FROM listed)" \
    " AND NOT " HAS_ALL_TABLES_SQL

/* For 14, and for later servers. */
static const named_query digest_queries[] = {
    {"catalog_digest", DIGEST_SQL("")},
    {"catalog_digest", DIGEST_SQL(WRITERS("pg_publication_namespace", "true"))}};

/* Only listings that are younger than transaction $2 count, so that dropping an older table changes nothing. */
#define UNLOCKED_SQL(schemas) TYPES_AND_PUBLICATION_SQL(schemas) "," \
    " since(oldest) AS (SELECT coalesce(nullif($2, '0')::xid8, pg_snapshot_xmin(pg_current_snapshot())))" \
    " SELECT hashtextextended(concat_ws(' ', (SELECT bit_xor(hash) FROM types), (SELECT hash FROM common)," \
    " (SELECT sum(oid::int8) FROM (TABLE listed UNION ALL TABLE schemas) l WHERE age(xmin) <= age(oldest::xid))," \
    " (SELECT sum(t.xmin::text::int8) FROM schemas JOIN pg_class ON relnamespace = pnnspid AND relkind = 'p'" \
    "  JOIN pg_type t ON t.oid = reltype)), 0), oldest FROM since"

/*
 * DDL that drops a table drops it from the publication too, but under a lock that keeps writers out. Moving a table to
 * another schema locks none of its partitions, nor does the first step of DETACH CONCURRENTLY.
 */
#define UNSETTLED_SQL(schemas) USED_TYPES_SQL PUBLICATION_SQL(schemas) "," LINEAGE_SQL "," ROUTES_SQL "," \
    " changed(owner, changer) AS (SELECT attrelid, changer FROM used JOIN pg_type t ON t.oid = id, LATERAL (" \
    "  SELECT xmax FROM pg_enum WHERE enumtypid = id UNION ALL SELECT xmax FROM pg_class WHERE oid = typrelid" \
    "  UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = typrelid) x(changer), pg_attribute" \
    "  WHERE atttypid = root AND changer <> 0" \
    " UNION SELECT prrelid, l.xmax FROM listed l JOIN pg_class c ON c.oid = prrelid JOIN pg_type t ON t.oid = reltype" \
    "  WHERE l.xmax <> 0 AND l.xmax <> t.xmax" \
    " UNION SELECT root, xmax FROM routes WHERE xmax <> 0" \
    " UNION SELECT root, i.xmax FROM lineage JOIN pg_inherits i ON inhrelid = id" \
    "  WHERE i.xmax <> 0 AND root IN (SELECT root FROM routes)" \
    " UNION SELECT c.oid, t.xmax FROM schemas JOIN pg_class a ON a.relnamespace = pnnspid" \
    "  JOIN pg_type t ON t.oid = a.reltype JOIN lineage ON id = a.oid JOIN pg_class c ON c.oid = root" \
    "  WHERE c.relnamespace <> pnnspid AND t.xmax <> 0" \
    " UNION SELECT 0, xmax FROM pg_publication WHERE pubname = $1)" \
    " SELECT owner FROM changed, pg_snapshot_xmin(pg_current_snapshot()) oldest" \
    " WHERE CASE WHEN age(changer) BETWEEN 1 AND age(oldest::xid)" \
    " THEN pg_xact_status((oldest::text::int8 + age(oldest::xid) - age(changer))::text::xid8) <> 'aborted' END"

static const char *const unsettled_queries[] = {UNSETTLED_SQL(NO_SCHEMAS_SQL), UNSETTLED_SQL(SCHEMAS_SQL)};
static const char *const fingerprints_queries[] = {
    FINGERPRINTS_SQL(NO_SCHEMAS_SQL, "false"), FINGERPRINTS_SQL(SCHEMAS_SQL, MAY_HIDE_LISTING_SQL)};
static const char *const unlocked_queries[] = {UNLOCKED_SQL(NO_SCHEMAS_SQL), UNLOCKED_SQL(SCHEMAS_SQL)};
// clang-format on

static bool has_published_schemas(const session *sql)
{
    return PQserverVersion(sql->connection) >= FIRST_SERVER_WITH_PUBLISHED_SCHEMAS;
}

bool digest_take(session *sql, catalog_digest *digest, visibility *seen, cf_error *error)
{
    PGresult *result = session_prepared(sql, &digest_queries[has_published_schemas(sql)], error, NULL);
    bool done = result && (!seen || visibility_take(seen, PQgetvalue(result, 0, 0), error));

    if (done && seen)
        seen->has_origins = field_flag(result, 0, 3);
    if (done)
        *digest = (catalog_digest){field_number(result, 0, 2), field_number(result, 0, 1), field_number(result, 0, 4)};
    PQclear(result);
    return done;
}

bool digest_unlocked(session *sql, const char *publication, unlocked_digest *digest, cf_error *error)
{
    char since[24];

    snprintf(since, sizeof since, "%llu", (unsigned long long)digest->since_xid);

    PGresult *result =
        session_query(sql, error, unlocked_queries[has_published_schemas(sql)], publication, since, NULL);

    if (result)
        *digest = (unlocked_digest){field_number(result, 0, 0), field_number(result, 0, 1)};
    PQclear(result);
    return result != NULL;
}

bool unsettled_find(map *oids, session *sql, const char *publication, cf_error *error)
{
    PGresult *result = session_query(sql, error, unsettled_queries[has_published_schemas(sql)], publication, NULL);
    bool done = result != NULL;

    for (int row = 0; done && row < PQntuples(result); row++)
        done = map_put(oids, field_number(result, row, 0), oids, error);
    PQclear(result);
    return done;
}

static size_t limit_count(const char *fingerprint)
{
    return load_le32(fingerprint + LIMIT_COUNT_AT);
}

static bool index_tables(fingerprints *f, cf_error *error)
{
    size_t at = DIGEST_SIZE;

    if (!buffer_check(&f->bytes, error))
        return false;
    for (; at + LIMITS_AT <= f->bytes.size; at += LIMITS_AT + 4 * limit_count(f->bytes.data + at))
        if (!map_put(&f->tables, load_le32(f->bytes.data + at), f->bytes.data + at, error))
            return false;
    if (at != f->bytes.size)
        return fail_damaged(error, "the fingerprints of the tables are cut short");
    f->digest = (catalog_digest){load_le64(f->bytes.data), load_le64(f->bytes.data + 8), 0};
    return true;
}

static void append_table(buffer *bytes, const PGresult *result, int row)
{
    char *limits = PQgetvalue(result, row, 2);
    uint32_t count = *limits != '\0';

    for (const char *at = limits; *at; at++)
        count += *at == ' ';
    buffer_le32(bytes, (uint32_t)field_number(result, row, 0));
    buffer_le64(bytes, field_number(result, row, 1));
    buffer_char(bytes,
                (char)(field_flag(result, row, 3) * IS_PUBLISHED | field_flag(result, row, 4) * MAY_HIDE_LISTING));
    buffer_le32(bytes, count);
    while (count-- > 0)
        buffer_le32(bytes, (uint32_t)strtoul(limits, &limits, 10));
}

bool fingerprints_take(fingerprints *f, session *sql, const char *publication, const char *since_slot, cf_error *error)
{
    fingerprints_free(f);

    PGresult *result = digest_take(sql, &f->digest, NULL, error)
                           ? session_query(sql, error, fingerprints_queries[has_published_schemas(sql)], publication,
                                           since_slot ? since_slot : "", NULL)
                           : NULL;
    bool are_all_known = true;

    for (int row = 0; row < PQntuples(result); row++)
        are_all_known &= field_number(result, row, 1) != 0;
    buffer_le64(&f->bytes, are_all_known ? f->digest.schema : 0);
    buffer_le64(&f->bytes, f->digest.storage);
    for (int row = 0; row < PQntuples(result); row++)
        append_table(&f->bytes, result, row);
    PQclear(result);
    return result && index_tables(f, error);
}

bool fingerprints_load(fingerprints *f, span bytes, cf_error *error)
{
    fingerprints_free(f);
    buffer_append(&f->bytes, bytes.data, bytes.size);
    return index_tables(f, error);
}

static uint32_t limit_at(const char *fingerprint, size_t place)
{
    return load_le32(fingerprint + LIMITS_AT + 4 * place);
}

/* A new limit does no harm, since the rows before it have kept to the old ones. Both lists are in order. */
static bool keeps_limits(const char *before, const char *now)
{
    size_t kept = 0;

    for (size_t i = 0; i < limit_count(now) && kept < limit_count(before); i++)
        kept += limit_at(now, i) == limit_at(before, kept);
    return kept == limit_count(before);
}

bool fingerprints_agree(const fingerprints *before, const fingerprints *now, uint32_t oid)
{
    const char *first = map_get(&before->tables, oid);
    const char *second = map_get(&now->tables, oid);

    return first && second && load_le64(first + HASH_AT) == load_le64(second + HASH_AT) && keeps_limits(first, second);
}

bool fingerprints_all_agree(const fingerprints *before, const fingerprints *now)
{
    const char *each;

    for (size_t at = 0; (each = map_next(&now->tables, &at));)
        if (!fingerprints_agree(before, now, load_le32(each)))
            return false;
    return before->tables.count == now->tables.count;
}

static bool has_flag(const fingerprints *f, uint32_t oid, int flag)
{
    const char *fingerprint = map_get(&f->tables, oid);

    return fingerprint && (fingerprint[FLAGS_AT] & flag);
}

bool fingerprints_say_published(const fingerprints *f, uint32_t oid)
{
    return has_flag(f, oid, IS_PUBLISHED);
}

bool fingerprints_may_hide_listing(const fingerprints *f, uint32_t oid)
{
    return has_flag(f, oid, MAY_HIDE_LISTING);
}

void fingerprints_spoil(fingerprints *f, uint32_t oid)
{
    char *fingerprint = map_get(&f->tables, oid);

    store_le64(fingerprint + HASH_AT, 0);
    fingerprint[FLAGS_AT] &= ~MAY_HIDE_LISTING;
    store_le64(f->bytes.data, f->digest.schema = 0);
}

void fingerprints_free(fingerprints *f)
{
    map_free(&f->tables, NULL);
    buffer_free(&f->bytes);
}
