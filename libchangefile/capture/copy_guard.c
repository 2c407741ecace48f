/* Asks about a table's code on a connection of its own, one thread at a time. */
#include "capture/copy_guard.h"

#include "client/trust.h"

enum { LOOK_MILLISECONDS = 50 };

bool copy_guard_init(copy_guard *g, source_server *server, const char *trust, cf_error *error)
{
    *g = (copy_guard){.server = server, .lock = PTHREAD_MUTEX_INITIALIZER};
    return trust_find_roles(&server->sql, trust, &g->trusted_roles, error);
}

void copy_guard_free(copy_guard *g)
{
    buffer_free(&g->trusted_roles);
    session_close(&g->present);
    pthread_mutex_destroy(&g->lock);
}

static bool take_session(copy_guard *g, const cf_observer *observer, cf_error *error)
{
    endpoint address = g->server->address;

    if (g->present.connection && !g->present.lost) {
        session_take_over(&g->present, observer);
        return true;
    }
    address.observer = observer;
    if (session_open(&g->present, &address, SESSION_LASTING, error) &&
        session_set_encoding(&g->present, g->server->identity.encoding, error))
        return true;
    session_close(&g->present);
    return false;
}

static bool ask(copy_guard *g, const cf_table *table, bool *is_trusted, cf_error *error)
{
    trust_subject subject = {0};

    trust_add_table(&subject, table->schema, table->name, NULL);

    PGresult *result = trust_ask(&g->present, &subject, &g->trusted_roles, TRUST_TO_READ, error);
    bool done = result != NULL;

    *is_trusted = done && PQntuples(result) == 0;
    if (done && !*is_trusted && copy_needs_query(table)) {
        trust_fail(&g->present, result, error);
        done = with_prefix(error, "cannot copy table %s, which needs a query: ", table->label);
    }
    PQclear(result);
    trust_subject_free(&subject);
    return done;
}

bool copy_guard_ask(copy_guard *g, const cf_observer *observer, const cf_table *table, bool *is_trusted,
                    cf_error *error)
{
    *is_trusted = false;
    while (!task_lock(&g->lock, LOOK_MILLISECONDS))
        if (!copy_may_go_on(observer, error))
            return false;

    bool done = take_session(g, observer, error) && ask(g, table, is_trusted, error);

    pthread_mutex_unlock(&g->lock);
    return done;
}

bool copy_guard_choose_form(copy_guard *g, const cf_observer *observer, const cf_table *table, copy_form *form,
                            cf_error *error)
{
    bool is_trusted = true;

    *form = copy_best_form(table);
    if (*form == COPY_QUERY && !copy_guard_ask(g, observer, table, &is_trusted, error))
        return false;
    *form = is_trusted ? *form : COPY_TEXT;
    return true;
}
