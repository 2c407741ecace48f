/* Locking, asking whose code would run, and running statements under the target's search path. */
#include "apply/guard.h"

#include "base/escape.h"

void guard_free(guard *g)
{
    buffer_free(&g->locks);
    trust_subject_free(&g->subject);
    buffer_free(&g->tags);
}

void guard_add_table(guard *g, const cf_table *written, const cf_table *actual, size_t tag)
{
    buffer_string(&g->locks, g->locks.size ? ", " : "LOCK TABLE ");
    buffer_string(&g->locks, actual->partition_strategy ? "" : "ONLY ");
    escape_qualified(&g->locks, actual->schema, actual->name);
    trust_add_table(&g->subject, actual->schema, actual->name, written);
    BUFFER_PUSH(&g->tags, tag);
}

static const char *lock_statement(guard *g)
{
    buffer_string(&g->locks,
                  g->locks.size ? (g->only_reads ? " IN ACCESS SHARE MODE" : " IN ROW EXCLUSIVE MODE") : "SELECT");
    return buffer_text(&g->locks);
}

/* A view could have taken its name. */
void guard_add_sequence(guard *g, table_place place, size_t tag)
{
    trust_add_table(&g->subject, place.schema, place.name, NULL);
    BUFFER_PUSH(&g->tags, tag);
}

static const char *writing(bool as_replica)
{
    return as_replica ? TRUST_TO_WRITE_AS_REPLICA : TRUST_TO_WRITE;
}

void guard_queue(guard *g, const target *t, pipeline *p)
{
    const char *v[TRUST_PARAMETER_COUNT];

    pipeline_add(p, lock_statement(g), 0, ANY_COUNT);
    p->memory.failed |= !trust_parameters(&g->subject, &t->trusted_roles, writing(t->as_replica), v) || g->locks.failed;

    request *asking = t->has_suspects ? pipeline_add_query(p, NULL, v[0], v[1], v[2], v[3], v[4], NULL)
                                      : pipeline_add_query(p, NULL, t->trusted_roles.data, NULL);

    asking->query = t->has_suspects ? &trust_query : &suspects_query;
    asking->expected = 0;
    asking->is_gate = true;
    guard_free(g);
}

static PGresult *ask(guard *g, target *t, const char *purpose, cf_error *error)
{
    if (!t->has_suspects && trust_subject_is_whole(&g->subject)) {
        PGresult *suspects = session_prepared(&t->session, &suspects_query, error, t->trusted_roles.data, NULL);

        if (PQntuples(suspects) == 0)
            return suspects;
        PQclear(suspects);
        t->has_suspects = true;
    }
    return trust_ask(&t->session, &g->subject, &t->trusted_roles, purpose, error);
}

static bool pass(guard *g, target *t, const char *purpose, size_t *tag, cf_error *error)
{
    const char *locking = lock_statement(g);
    PGresult *result =
        buffer_check(&g->locks, error) && buffer_check(&g->tags, error) && session_run(&t->session, locking, error)
            ? ask(g, t, purpose, error)
            : NULL;
    bool passed = result && (PQntuples(result) == 0 || trust_fail(&t->session, result, error));

    if (tag && PQntuples(result) > 0)
        *tag = BUFFER_ITEMS(&g->tags, size_t)[trust_first_table(result)];
    PQclear(result);
    guard_free(g);
    return passed;
}

bool guard_pass(guard *g, target *t, size_t *tag, cf_error *error)
{
    return pass(g, t, writing(t->as_replica), tag, error);
}

/* While we wait for an exclusive lock, all other users of the table wait behind us. So lock_timeout holds for that. */
static bool run_politely(target *t, const char *before, const char *sql, const char *after, cf_error *error)
{
    session *s = &t->session;
    backoff pauses = {0};

    for (;;) {
        buffer_string(&s->sql, t->has_lock_timeout ? "SAVEPOINT polite; SET LOCAL lock_timeout TO DEFAULT;" : "");
        buffer_printf(&s->sql, "%s %s;%s " SET_OWN_PATH, before, sql, after);
        buffer_string(&s->sql, t->has_lock_timeout ? "; SET LOCAL lock_timeout = 0; RELEASE polite" : "");
        if (session_run_buffer(s, error))
            return true;

        cf_error cause = *error;

        if (!t->has_lock_timeout || !error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) ||
            !session_run(s, "ROLLBACK TO polite; RELEASE polite", error) ||
            !backoff_pause(&pauses, false, &t->options->observer, cause.message))
            return false;
    }
}

/* Takes the statement out of the session's buffer, for the caller to free. */
static bool guard_statement(target *t, const cf_table *written, const cf_table *actual, bool as_replica, buffer *sql,
                            cf_error *error)
{
    guard g = {0};

    *sql = t->session.sql;
    t->session.sql = (buffer){0};
    buffer_text(sql);
    guard_add_table(&g, written, actual, 0);
    return pass(&g, t, writing(as_replica), NULL, error) && buffer_check(sql, error);
}

PGresult *guarded_query(target *t, const cf_table *written, const cf_table *actual, cf_error *error)
{
    PGresult *result = NULL;
    buffer sql;

    if (guard_statement(t, written, actual, t->as_replica, &sql, error)) {
        buffer_printf(&t->session.sql, SET_TARGETS_PATH "; %s", sql.data);
        result = session_query_buffer(&t->session, error);
    }
    buffer_free(&sql);
    if (!result || session_run(&t->session, SET_OWN_PATH, error))
        return result;
    PQclear(result);
    return NULL;
}

bool guarded_run(target *t, const cf_table *written, const cf_table *actual, bool as_replica, cf_error *error)
{
    buffer sql;
    bool done = guard_statement(t, written, actual, as_replica, &sql, error) &&
                run_politely(t, SET_TARGETS_PATH ";", sql.data, "", error);

    buffer_free(&sql);
    return done;
}

bool guarded_lock(target *t, cf_error *error)
{
    buffer sql = t->session.sql;

    t->session.sql = (buffer){0};
    buffer_text(&sql);

    bool done = buffer_check(&sql, error) && run_politely(t, "", sql.data, "", error);

    buffer_free(&sql);
    return done;
}

/* Only the wider question takes in partitions and their keys. */
bool guard_pass_for_reading(guard *g, target *t, const cf_table *actual, cf_error *error)
{
    g->only_reads = true;
    guard_add_table(g, NULL, actual, 0);
    return pass(g, t, actual->partition_strategy ? TRUST_TO_ALTER : TRUST_TO_READ, NULL, error);
}

bool guard_pass_for_ddl(guard *g, target *t, cf_error *error)
{
    return pass(g, t, TRUST_TO_ALTER, NULL, error);
}

/* The describer leaves the server's own types unqualified, so nothing may come before those. */
#define SET_PATH_FOR_DDL                                                                                               \
    SET_TARGETS_PATH "; SELECT pg_catalog.set_config('search_path', pg_catalog.rtrim(pg_catalog.concat('pg_catalog,'," \
                     " pg_catalog.current_setting('search_path')), ','), true);"

bool guarded_ddl(target *t, const char *sql, bool with_own_path, bool scans, cf_error *error)
{
    static const char *const before[2][2] = {{SET_PATH_FOR_DDL, SET_PATH_FOR_DDL SET_PLANNER("LOCAL", "DEFAULT")},
                                             {"", SET_PLANNER("LOCAL", "DEFAULT")}};
    bool replans = scans && !t->options->fire_triggers;

    return run_politely(t, before[with_own_path][replans], sql, replans ? SET_PLANNER("LOCAL", "off") : "", error);
}
