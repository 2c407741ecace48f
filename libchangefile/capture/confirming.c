/* Looking at the source before each confirmation, and moving the slot where none may be sent. */
#include "capture/confirming.h"

#include "base/clock.h"
#include "capture/slot.h"

#include <strings.h>

#define SEPARATORS " \t\n\r\f\v,()"

enum {
    REST_MILLISECONDS = 2000,   /* without a look, before the second connection is closed */
    APART_MILLISECONDS = 30000, /* of work, before a connection is left so that the slot can move */
};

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

typedef enum standby_match { MATCHES_NOT, MATCHES_BY_STAR, MATCHES_BY_NAME } standby_match;

static bool find_match(const char *setting, const char *own_name, standby_match *match, cf_error *error)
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
    *match = named ? MATCHES_BY_NAME : star ? MATCHES_BY_STAR : MATCHES_NOT;

    bool done = buffer_check(&name, error);

    buffer_free(&name);
    return done;
}

static bool ask_for_match(source_server *server, standby_match *match, cf_error *error)
{
    const char *own_name = PQparameterStatus(server->replication.connection, "application_name");
    PGresult *result = session_query(&server->sql, error, "SHOW synchronous_standby_names", NULL);
    bool done = result && find_match(PQgetvalue(result, 0, 0), own_name ? own_name : "", match, error);

    PQclear(result);
    return done;
}

bool confirming_is_awaited(source_server *server, bool *is_awaited, cf_error *error)
{
    standby_match match = MATCHES_NOT;
    bool done = server->on_standby || ask_for_match(server, &match, error);

    *is_awaited = match == MATCHES_BY_NAME;
    return done;
}

bool confirming_limit_format(capture_source *source, cf_error *error)
{
    bool is_awaited;

    if (!confirming_is_awaited(&source->server, &is_awaited, error))
        return false;
    if (is_awaited && source->newest_format != 1)
        observer_log(source->observer,
                     "warning: synchronous_standby_names names capture, so it takes format 1, which has only tables: "
                     "format 2 would wait for locks that DDL keeps until capture confirms it");
    source->newest_format = is_awaited ? 1 : CF_FORMAT_VERSION;
    return true;
}

/* An open session would hold up a smart shutdown, so there is one only while positions come. */
static session *second_connection(slot_feedback *c, session_kind kind, cf_error *error)
{
    session *s = kind == SESSION_REPLICATION ? &c->watch : &c->source->server.sql;

    if ((s->connection && !s->lost) ||
        (kind == SESSION_REPLICATION ? session_open(s, &c->source->server.address, kind, error)
                                     : server_open_sql(&c->source->server, error)))
        return s;
    session_close(s);
    return NULL;
}

/* A standby has no synchronous standbys, and gets some only by a promotion. */
static bool look_at_timeline(slot_feedback *c, cf_error *error)
{
    session *s = second_connection(c, SESSION_REPLICATION, error);
    uint32_t timeline;

    if (!s || !server_timeline(s, &timeline, error))
        return false;
    c->how = timeline == c->source->server.identity.timeline ? CONFIRM_AS_USUAL : CONFIRM_NOT_HERE;
    return true;
}

/* Any walsender that reports a flush position counts for '*', and would displace the real standby. */
static bool look_at_setting(slot_feedback *c, cf_error *error)
{
    standby_match match = MATCHES_NOT;
    bool done = second_connection(c, SESSION_LASTING, error) && ask_for_match(&c->source->server, &match, error);
    bool unwanted = match == MATCHES_BY_STAR;

    if (done && unwanted && !c->was_unwanted)
        observer_log(c->source->observer, "synchronous_standby_names matches capture only by *, so it reports no flush "
                                          "position, and moves the slot between connections");
    c->was_unwanted = done ? unwanted : c->was_unwanted;
    c->how = unwanted ? CONFIRM_APART : CONFIRM_AS_USUAL;
    if (match == MATCHES_BY_NAME && c->source->server.identity.format > 1)
        c->how = CONFIRM_NOT_HERE;
    return done;
}

static bool look(slot_feedback *c, cf_error *error)
{
    bool was_unknown = c->how == CONFIRM_UNKNOWN;

    if ((c->source->server.on_standby ? look_at_timeline : look_at_setting)(c, error))
        return true;
    /* The server may be full, or shutting down. The stream itself shows whether it is gone. */
    if (!error->sqlstate[0])
        return false;
    if (!was_unknown && !observer_stops(c->source->observer))
        observer_log(c->source->observer, "warning: the slot stays where it is until a second connection works: %s",
                     error->message);
    c->how = CONFIRM_UNKNOWN;
    return true;
}

void feedback_start(slot_feedback *c, capture_source *source, cf_lsn confirmed)
{
    *c = (slot_feedback){.source = source, .was_unwanted = c->was_unwanted, .confirmed = confirmed};
}

void feedback_end(slot_feedback *c)
{
    session_close(&c->watch);
}

bool feedback_choose(slot_feedback *c, spool_progress reached, bool withheld, cf_lsn *lsn, cf_error *error)
{
    /* An idle source is not asked again. */
    bool looks = reached.durable_lsn != c->looked_at_progress.durable_lsn ||
                 reached.received_lsn != c->looked_at_progress.received_lsn || c->how == CONFIRM_UNKNOWN;

    if (looks && !look(c, error))
        return false;
    if (looks)
        c->looked_at = clock_milliseconds();
    else if (clock_milliseconds() - c->looked_at >= REST_MILLISECONDS)
        session_close(&c->source->server.sql);
    c->looked_at_progress = reached;
    *lsn = c->how == CONFIRM_AS_USUAL && !withheld ? reached.durable_lsn : 0;
    c->confirmed = *lsn > c->confirmed ? *lsn : c->confirmed;
    if (c->how != CONFIRM_APART || withheld || reached.durable_lsn <= c->confirmed)
        c->owed_since = 0;
    else if (c->owed_since == 0)
        c->owed_since = clock_milliseconds();
    return true;
}

bool feedback_needs_new_connection(const slot_feedback *c, bool in_transaction)
{
    return c->how == CONFIRM_NOT_HERE ||
           (c->owed_since && clock_milliseconds() - c->owed_since >= APART_MILLISECONDS && !in_transaction);
}

bool feedback_settle(slot_feedback *c, cf_lsn durable, cf_error *error)
{
    if (!c->owed_since)
        return true;
    session_close(&c->source->server.replication);
    return second_connection(c, SESSION_LASTING, error) && slot_advance(c->source, durable, error);
}
