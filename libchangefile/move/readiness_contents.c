/* What the target holds already. */
#include "codec/table.h"
#include "move/readiness_parts.h"

enum { SCHEMA, NAME, LABEL, IS_TABLE, SIZE, TAKE_OVER };

// clang-format off
static const char contents_sql[] =
    "SELECT nspname, name, format('%I.%I', nspname, name), kind IN ('r', 'p'),"
    " CASE kind WHEN 'r' THEN pg_relation_size(o.oid) END, CASE WHEN NOT pg_has_role(owner, 'USAGE')"
    "  THEN (SELECT format('ALTER %s %s OWNER TO %I;', upper(type), identity, current_user)"
    "  FROM pg_identify_object(catalog, o.oid, 0)) END"
    " FROM (SELECT tableoid, oid, relnamespace, relname, relkind, relowner FROM pg_class"
    "  WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S') AND relpersistence <> 't'"
    "  UNION ALL SELECT tableoid, oid, pronamespace, proname, NULL, proowner FROM pg_proc"
    "  WHERE oid >= 16384 AND prokind <> 'a'"
    "  UNION ALL SELECT tableoid, oid, typnamespace, typname, NULL, typowner FROM pg_type"
    "  WHERE oid >= 16384 AND typtype IN ('e', 'd', 'r')) o(catalog, oid, place, name, kind, owner)"
    " JOIN pg_namespace n ON n.oid = place WHERE " STANDS_ALONE("catalog", "o.oid") " ORDER BY 1, 2";
// clang-format on

/* Plain COPY runs none of the table's code. It has no LIMIT, so a long one is ended with its session. */
static bool look_into(inspection *in, session *s, const char *table, uint64_t size, bool *has_rows, cf_error *error)
{
    enum { MOST_BYTES_READ = 1 << 20 };
    endpoint address = {in->asked->options->target, "target", in->source.observer, 0};
    char *row;

    if (!s->connection &&
        !(session_open(s, &address, SESSION_LASTING, error) && session_set_encoding(s, in->findings.encoding, error)))
        return false;
    buffer_printf(&s->sql, "COPY %s TO STDOUT", table);
    if (!session_run_buffer(s, error))
        return false;
    while (session_next_row(s, &row) > 0) {
        PQfreemem(row);
        *has_rows = true;
        if (size > MOST_BYTES_READ) {
            session_close(s);
            return true;
        }
    }
    return session_end_copy(s, error);
}

static uint64_t name_key(const char *schema, const char *name)
{
    return schema_hash(schema) * 31 + schema_hash(name);
}

bool inspect_target_contents(inspection *in, cf_error *error)
{
    enum { FILLED, UNREADABLE, NOT_OURS, EXTRA };
    static const fault faults[] = {
        [FILLED] = {true, "the target has other data, in ", "table", "", .hint = "Clone into an empty database."},
        [UNREADABLE] = {true, "the target may have other data, in ", "table", " that its role cannot read",
                        .hint = "Clone into an empty database."},
        [NOT_OURS] = {true, "the target's role does not own ", "object", " that the source has too",
                      .hint = "As a superuser on the target:"},
        [EXTRA] = {false, "the target has ", "object",
                   " that the clone does not bring, and that a comparison will list", .hint = NULL},
    };
    culprits found[LENGTH(faults)] = {0};
    PGresult *result = session_query(&in->target.session, error, contents_sql, NULL);
    bool done = result != NULL;
    session reading = {0};
    map brought = {0};

    EACH_OBJECT (object, in)
        done = done && map_put(&brought, name_key(object->schema, object->name), in, error);
    for (int i = 0; done && i < PQntuples(result); i++) {
        const char *schema = PQgetvalue(result, i, SCHEMA);
        const char *name = PQgetvalue(result, i, NAME);
        const char *label = PQgetvalue(result, i, LABEL);
        uint64_t size = field_number(result, i, SIZE);
        bool has_rows = false;

        if (schema_is_reserved(schema))
            continue;
        if (size > 0 && !look_into(in, &reading, label, size, &has_rows, error)) {
            if ((done = error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE)))
                culprits_add(&found[UNREADABLE], label, NULL);
        } else if (has_rows) {
            culprits_add(&found[FILLED], label, NULL);
        } else if (!map_get(&brought, name_key(schema, name))) {
            culprits_add(&found[EXTRA], label, NULL);
        } else {
            if (field_flag(result, i, IS_TABLE))
                trust_add_table(&in->existing, schema, name, NULL);
            if (!PQgetisnull(result, i, TAKE_OVER))
                culprits_add(&found[NOT_OURS], label, PQgetvalue(result, i, TAKE_OVER));
        }
    }
    for (size_t i = 0; i < LENGTH(faults); i++)
        culprits_report(&in->findings, &found[i], &faults[i]);
    session_close(&reading);
    map_free(&brought, NULL);
    PQclear(result);
    return done;
}
