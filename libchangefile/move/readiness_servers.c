/* Whether the two databases suit each other, and their servers have room for the work. */
#include "move/readiness_parts.h"

enum { IDENTITY, ENCODING, LOCALE, IS_STANDBY, MAKE_WRITABLE };

/* A promoted copy has the same identifier and OID, but not the same start. */
static const char database_sql[] =
    "SELECT concat_ws(' ', system_identifier, d.oid, extract(epoch FROM pg_postmaster_start_time())),"
    " getdatabaseencoding(), coalesce(j ->> 'datlocale', j ->> 'daticulocale', datcollate), pg_is_in_recovery(),"
    " CASE WHEN current_setting('transaction_read_only')::bool"
    "  THEN format('ALTER ROLE %I IN DATABASE %I SET default_transaction_read_only = off;', session_user, datname) END"
    " FROM pg_control_system(), pg_database d, to_jsonb(d) j WHERE datname = current_database()";

static void check_writable(findings *f, const PGresult *target_facts)
{
    cf_error what;

    if (field_flag(target_facts, 0, IS_STANDBY)) {
        fail(&what, CF_ERROR_REFUSED, "the target is a standby");
        with_hint(&what, "Connect to its primary.");
        findings_report(f, true, &what);
    } else if (!PQgetisnull(target_facts, 0, MAKE_WRITABLE)) {
        fail(&what, CF_ERROR_REFUSED, "the target is read-only");
        with_hint(&what, "Run on the target:\nSET default_transaction_read_only = off;\n%s",
                  PQgetvalue(target_facts, 0, MAKE_WRITABLE));
        findings_report(f, true, &what);
    }
}

/* With SQL_ASCII on a side, it depends on the bytes. */
static void check_encoding(findings *f, const char *of_source, const char *of_target)
{
    bool is_unknown = strcmp(of_source, "SQL_ASCII") == 0 || strcmp(of_target, "SQL_ASCII") == 0;
    cf_error what;

    if (strcmp(of_source, of_target) == 0 || (!is_unknown && strcmp(of_target, "UTF8") == 0))
        return;
    fail(&what, CF_ERROR_REFUSED, "the target's encoding %s %s hold all text of the source's, %s", of_target,
         is_unknown ? "may not" : "cannot", of_source);
    with_hint(&what, "Create the target with TEMPLATE template0 ENCODING '%s'.", of_source);
    findings_report(f, !is_unknown, &what);
}

/* As en_US.UTF-8 and en_US.utf8 are. */
static bool is_same_locale(const char *a, const char *b)
{
    size_t size = strcspn(a, ".");

    return size == strcspn(b, ".") && strncmp(a, b, size) == 0;
}

static void warn_of_differences(inspection *in, const char *source_locale, const char *target_locale)
{
    int source_major = (int)in->source.server.identity.server_version / 10000;
    int target_major = PQserverVersion(in->target.session.connection) / 10000;
    cf_error what;

    if (target_major < source_major) {
        fail(&what, CF_ERROR_REFUSED, "the target is PostgreSQL %d, and may refuse definitions from the source's %d",
             target_major, source_major);
        findings_report(&in->findings, false, &what);
    }
    if (!is_same_locale(source_locale, target_locale)) {
        fail(&what, CF_ERROR_REFUSED,
             "text may sort differently: the source's default collation is %s, the target's %s", source_locale,
             target_locale);
        findings_report(&in->findings, false, &what);
    }
}

bool inspect_databases(inspection *in, bool *are_same, cf_error *error)
{
    PGresult *from = session_query(&in->source.server.sql, error, database_sql, NULL);
    PGresult *to = from ? session_query(&in->target.session, error, database_sql, NULL) : NULL;

    *are_same = to && strcmp(PQgetvalue(from, 0, IDENTITY), PQgetvalue(to, 0, IDENTITY)) == 0;
    if (*are_same) {
        fail(error, CF_ERROR_REFUSED, "the source and the target are the same database");
        with_hint(error, "Create an empty database, and name that as the target.");
        findings_report(&in->findings, true, error);
    } else if (to) {
        check_writable(&in->findings, to);
        check_encoding(&in->findings, PQgetvalue(from, 0, ENCODING), PQgetvalue(to, 0, ENCODING));
        warn_of_differences(in, PQgetvalue(from, 0, LOCALE), PQgetvalue(to, 0, LOCALE));
    }
    PQclear(from);
    PQclear(to);
    return to != NULL;
}

enum { FREE_CONNECTIONS, CONNECTION_LIMIT, LOCKS_EACH, LOCK_HOLDERS };

#define SETTING(name) "coalesce(current_setting('" name "', true)::int, 0)"

/* The tightest limit on connections. Our own counts as free. */
// clang-format off
static const char limits_sql[] =
    "WITH others AS (SELECT datid, usesysid FROM pg_stat_get_activity(NULL) WHERE pid <> pg_backend_pid()"
    "  AND datid IS NOT NULL AND usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'"
    "  AND pid NOT IN (SELECT pid FROM pg_stat_get_wal_senders()))"
    " SELECT greatest(free, 0), name, " SETTING("max_locks_per_transaction") ", " SETTING("max_connections")
    " + " SETTING("max_prepared_transactions") " + " SETTING("max_worker_processes") " + " SETTING("max_wal_senders")
    " + " SETTING("autovacuum_max_workers") " + 1"
    " FROM pg_roles r, pg_database d, LATERAL (SELECT " SETTING("max_connections") " - (SELECT count(*) FROM others)"
    "  - CASE WHEN rolsuper THEN 0 ELSE " SETTING("superuser_reserved_connections") " END, 'max_connections'"
    "  UNION ALL SELECT rolconnlimit - (SELECT count(*) FROM others WHERE usesysid = r.oid),"
    "   'the role''s CONNECTION LIMIT' WHERE rolconnlimit >= 0 AND NOT rolsuper"
    "  UNION ALL SELECT datconnlimit - (SELECT count(*) FROM others WHERE datid = d.oid),"
    "   'the database''s CONNECTION LIMIT' WHERE datconnlimit >= 0 AND NOT rolsuper) limits(free, name)"
    " WHERE rolname = session_user AND datname = current_database() ORDER BY free LIMIT 1";
// clang-format on

/* The table of locks grows into spare shared memory, to about twice its size. */
static void check_locks(findings *f, const PGresult *limits, const char *side, size_t needed)
{
    size_t holders = field_number(limits, 0, LOCK_HOLDERS);
    size_t room = holders * field_number(limits, 0, LOCKS_EACH);
    cf_error what;

    if (needed <= room)
        return;
    fail(&what, CF_ERROR_REFUSED, "one transaction on the %s takes about %zu locks, and its server is sized for %zu",
         side, needed, room);
    with_hint(&what, "Run this there, and restart the server:\nALTER SYSTEM SET max_locks_per_transaction = %zu;",
              2 * needed / holders + 1);
    findings_report(f, needed > 2 * room, &what);
}

/* Sessions that have just been closed may still be counted, so a shortage is looked at again. */
static bool check_limits(inspection *in, session *s, const char *side, int least, int connections, size_t locks,
                         cf_error *error)
{
    enum { ATTEMPTS = 4, PAUSE_MILLISECONDS = 50 };
    PGresult *limits = NULL;
    int spare = 0;

    for (int attempt = 0; attempt == 0 || (spare < connections && attempt < ATTEMPTS &&
                                           observer_sleep(in->source.observer, PAUSE_MILLISECONDS));
         attempt++) {
        PQclear(limits);
        if (!(limits = session_query(s, error, limits_sql, NULL)))
            return false;
        spare = (int)field_number(limits, 0, FREE_CONNECTIONS);
    }
    if (spare < connections) {
        fail(error, CF_ERROR_REFUSED, "the %s has %d free connection%s, and a clone with %d job%s needs %d", side,
             spare, spare == 1 ? "" : "s", in->asked->jobs, in->asked->jobs == 1 ? "" : "s", connections);
        with_hint(error, "Raise %s there%s.", PQgetvalue(limits, 0, CONNECTION_LIMIT),
                  in->asked->jobs > 1 ? ", or use fewer jobs" : "");
        findings_report(&in->findings, spare < least, error);
    }
    check_locks(&in->findings, limits, side, locks);
    PQclear(limits);
    return true;
}

/* Beside those of the jobs, each side has one that leads. A snapshot goes on with fewer jobs, and a load does not. */
bool inspect_limits(inspection *in, cf_error *error)
{
    int jobs = in->asked->jobs;
    int reading = 1 + (in->queried.tables.size > 0);
    int copying = reading + (in->asked->needs_snapshot && jobs > 1 ? jobs : 0);

    return check_limits(in, &in->source.server.sql, "source", reading, copying, in->source_locks, error) &&
           check_limits(in, &in->target.session, "target", jobs + 1, jobs + 1, in->target_locks, error);
}
