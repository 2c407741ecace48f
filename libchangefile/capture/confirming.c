/*
 * What must hold before a position is confirmed. Any walsender that reports a flush position counts for
 * synchronous_standby_names = '*', and would displace the real standby.
 */
#include "capture/capture.h"

#include <strings.h>

#define SEPARATORS " \t\n\r\f\v,()"

/* Takes the next name of the list, without its quotes. */
static const char *take_name(const char *at, buffer *name)
{
    name->size = 0;
    if (*at != '"') {
        buffer_append(name, at, strcspn(at, SEPARATORS));
        return at + strcspn(at, SEPARATORS);
    }
    for (at++; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"'))
        buffer_char(name, *at);
    return at + (*at != '\0');
}

static bool matches_only_by_star(const char *setting, const char *own_name, bool *only_star, cf_error *error)
{
    buffer name = {0};
    bool named = false;
    bool star = false;

    for (const char *at = setting + strspn(setting, SEPARATORS); *at; at += strspn(at, SEPARATORS)) {
        at = take_name(at, &name);
        star |= strcmp(buffer_text(&name), "*") == 0;
        named |= strcasecmp(buffer_text(&name), own_name) == 0 && strcmp(own_name, "*") != 0;
        /* What stands before the list is its method and its count. */
        named &= at[strspn(at, " \t\n\r\f\v")] != '(';
    }
    *only_star = star && !named;

    bool done = buffer_check(&name, error);

    buffer_free(&name);
    return done;
}

/* An open session would hold up a smart shutdown, so there is one only while positions come. */
static session *second_connection(capture *c, session_kind kind, cf_error *error)
{
    session *s = kind == SESSION_REPLICATION ? &c->watch : &c->sql;

    if ((s->connection && !s->lost) || session_open(s, &c->server, kind, error))
        return s;
    session_close(s);
    return NULL;
}

void confirming_rest(capture *c)
{
    session_close(&c->sql);
}

/* A standby has no synchronous standbys, and gets some only by a promotion. */
static bool look_at_timeline(capture *c, confirming *how, cf_error *error)
{
    session *s = second_connection(c, SESSION_REPLICATION, error);
    uint32_t timeline;

    if (!s || !timeline_ask(s, &timeline, error))
        return false;
    *how = timeline == c->source.timeline ? CONFIRM_AS_USUAL : CONFIRM_NOT_HERE;
    return true;
}

static bool look_at_setting(capture *c, confirming *how, cf_error *error)
{

    const char *own_name = PQparameterStatus(c->replication.connection, "application_name");
    PGresult *result = !second_connection(c, SESSION_LASTING, error)
                           ? NULL
                           : session_query(&c->sql, error, "SHOW synchronous_standby_names", NULL);
    bool unwanted = false;
    bool done = result && matches_only_by_star(PQgetvalue(result, 0, 0), own_name ? own_name : "", &unwanted, error);

    PQclear(result);
    if (done && unwanted && !c->was_unwanted)
        observer_log(c->observer, "synchronous_standby_names matches capture only by *, so it reports no flush "
                                  "position, and moves the slot between connections");
    c->was_unwanted = done ? unwanted : c->was_unwanted;
    *how = unwanted ? CONFIRM_APART : CONFIRM_AS_USUAL;
    return done;
}

bool confirming_look(capture *c, confirming *how, cf_error *error)
{
    bool was_unknown = *how == CONFIRM_UNKNOWN;

    if ((c->on_standby ? look_at_timeline : look_at_setting)(c, how, error))
        return true;
    /* The server may be full, or shutting down. The stream itself shows whether it is gone. */
    if (!error->sqlstate[0])
        return false;
    if (!was_unknown && !observer_stops(c->observer))
        observer_log(c->observer, "warning: the slot stays where it is until a second connection works: %s",
                     error->message);
    *how = CONFIRM_UNKNOWN;
    return true;
}

bool confirm_apart(capture *c, cf_lsn lsn, cf_error *error)
{
    session_close(&c->replication);
    if (!second_connection(c, SESSION_LASTING, error))
        return false;
    /* It reads the WAL from the slot's restart position, however long that takes. */
    c->sql.patience_seconds = 0;
    for (int attempt = 1;; attempt++) {
        PGresult *result = session_query(&c->sql, error,
                                         "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
                                         " WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn",
                                         c->slot, cf_lsn_label(lsn).text, NULL);

        PQclear(result);
        if (result || !waits_for_slot(c, error, attempt))
            return result != NULL;
    }
}
