/*
 * Whatever lets the target run code of its own goes through here. A table's owner can add code at any time, so each
 * transaction first locks its tables and then asks.
 */
#include "apply/applier.h"

#include "base/escape.h"

typedef struct guard {
    buffer locks; /* the statement, or empty */
    trust_subject subject;
    buffer firsts; /* of size_t: for each of the subject's tables, its first entry */
} guard;

static void guard_free(guard *g)
{
    buffer_free(&g->locks);
    trust_subject_free(&g->subject);
    buffer_free(&g->firsts);
}

static void add_name(guard *g, const char *schema, const char *name, const cf_table *written, size_t first)
{
    trust_add_table(&g->subject, schema, name, written);
    BUFFER_PUSH(&g->firsts, first);
}

static void add_table(guard *g, const cf_table *written, const cf_table *actual, size_t first)
{
    buffer_string(&g->locks, g->locks.size ? ", " : "LOCK TABLE ");
    buffer_string(&g->locks, actual->partition_strategy ? "" : "ONLY ");
    escape_qualified(&g->locks, actual->schema, actual->name);
    add_name(g, actual->schema, actual->name, written, first);
}

static void add_job(applier *a, guard *g, const job *j)
{
    static const char *const own_tables[] = {"positions", "tables", "patches"};
    uint64_t serial = ++a->group_serial;

    for (size_t i = 0; i < LENGTH(own_tables); i++)
        add_table(g, NULL, &(cf_table){.schema = "changefile", .name = own_tables[i]}, j ? j->first : 0);
    for (size_t i = j ? j->first : 0; j && i < j->end; i++) {
        apply_table *t = window_entry(j->window, i)->table;

        if (t->grouped_in == serial)
            continue;
        t->grouped_in = serial;
        add_table(g, t->target.source, t->actual, i);
        /* A view could have taken a sequence's name. */
        for (int link = 0; link < t->sequence_count; link++)
            add_name(g, t->sequences[link].schema, t->sequences[link].name, NULL, i);
    }
}

static const char *lock_statement(guard *g)
{
    buffer_string(&g->locks, g->locks.size ? " IN ROW EXCLUSIVE MODE" : "SELECT");
    return buffer_text(&g->locks);
}

static const char *writing(const applier *a)
{
    return a->as_replica ? TRUST_TO_WRITE_AS_REPLICA : TRUST_TO_WRITE;
}

bool guard_add_steps(applier *a, steps *s, const job *j)
{
    const char *p[TRUST_PARAMETER_COUNT];
    guard g = {0};

    add_job(a, &g, j);
    steps_add(s, lock_statement(&g), 0, ANY_COUNT);

    bool done = trust_parameters(&g.subject, &a->trusted_roles, writing(a), p) && !g.locks.failed;
    step *asking = steps_add_query(s, NULL, p[0], p[1], p[2], p[3], p[4], NULL);

    asking->query = &trust_query;
    asking->expected = 0;
    asking->is_gate = true;
    s->memory.failed |= !done;
    guard_free(&g);
    return done;
}

static bool pass(applier *a, guard *g, const char *purpose, size_t *stopped_at, cf_error *error)
{
    const char *locking = lock_statement(g);
    PGresult *result =
        buffer_check(&g->locks, error) && buffer_check(&g->firsts, error) && session_run(&a->session, locking, error)
            ? trust_ask(&a->session, &g->subject, &a->trusted_roles, purpose, error)
            : NULL;
    bool passed = result && (PQntuples(result) == 0 || trust_fail(&a->session, result, error));

    if (stopped_at && PQntuples(result) > 0)
        *stopped_at = BUFFER_ITEMS(&g->firsts, size_t)[trust_first_table(result)];
    PQclear(result);
    guard_free(g);
    return passed;
}

bool guard_job(applier *a, const job *j, size_t *stopped_at, cf_error *error)
{
    guard g = {0};

    add_job(a, &g, j);
    return pass(a, &g, writing(a), stopped_at, error);
}

/* While we wait for an exclusive lock, all other users of the table wait behind us. So lock_timeout holds for that. */
static bool run_politely(applier *a, const char *sql, cf_error *error)
{
    session *s = &a->session;
    backoff pauses = {0};

    for (;;) {
        buffer_string(&s->sql, a->has_lock_timeout ? "SAVEPOINT polite; SET LOCAL lock_timeout TO DEFAULT;" : "");
        buffer_printf(&s->sql, SET_TARGETS_PATH "; %s; " SET_OWN_PATH, sql);
        buffer_string(&s->sql, a->has_lock_timeout ? "; SET LOCAL lock_timeout = 0; RELEASE polite" : "");
        if (session_run_buffer(s, error))
            return true;

        cf_error cause = *error;

        if (!a->has_lock_timeout || !error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) ||
            !session_run(s, "ROLLBACK TO polite; RELEASE polite", error) ||
            !backoff_pause(&pauses, false, a->observer, cause.message))
            return false;
    }
}

/* Takes the statement out of the session's buffer, for the caller to free. */
static bool guard_statement(applier *a, const cf_table *source, const cf_table *actual, buffer *sql, cf_error *error)
{
    guard g = {0};

    *sql = a->session.sql;
    a->session.sql = (buffer){0};
    buffer_text(sql);
    add_table(&g, source, actual, 0);
    return pass(a, &g, writing(a), NULL, error) && buffer_check(sql, error);
}

PGresult *guarded_query(applier *a, const cf_table *source, const cf_table *actual, cf_error *error)
{
    PGresult *result = NULL;
    buffer sql;

    if (guard_statement(a, source, actual, &sql, error)) {
        buffer_printf(&a->session.sql, SET_TARGETS_PATH "; %s", sql.data);
        result = session_query_buffer(&a->session, error);
    }
    buffer_free(&sql);
    if (!result || session_run(&a->session, SET_OWN_PATH, error))
        return result;
    PQclear(result);
    return NULL;
}

bool guarded_run(applier *a, const cf_table *source, const cf_table *actual, cf_error *error)
{
    buffer sql;
    bool done = guard_statement(a, source, actual, &sql, error) && run_politely(a, sql.data, error);

    buffer_free(&sql);
    return done;
}

void guard_forget_found(applier *a)
{
    for (size_t i = 0; i < BUFFER_COUNT(&a->found_tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&a->found_tables, const cf_table *)[i]);
    buffer_free(&a->found_tables);
    trust_subject_free(&a->found_types);
}

bool guarded_ddl(applier *a, const char *sql, cf_error *error)
{
    bool touches_no_rows = strncmp(sql, "CREATE TABLE", strlen("CREATE TABLE")) == 0 && !strstr(sql, " PARTITION OF ");
    guard g = {0};

    if (touches_no_rows || (a->found_tables.size == 0 && a->found_types.types.size == 0))
        return run_politely(a, sql, error);
    g.subject = a->found_types;
    a->found_types = (trust_subject){0};
    for (size_t i = 0; i < BUFFER_COUNT(&a->found_tables, cf_table *); i++)
        add_table(&g, NULL, BUFFER_ITEMS(&a->found_tables, const cf_table *)[i], 0);
    guard_forget_found(a);
    return pass(a, &g, TRUST_TO_ALTER, NULL, error) && run_politely(a, sql, error);
}
