/* Whether the source's history, after a failover or a crash, still holds the spool's. */
#include "capture/capture.h"

#include <stdlib.h>

bool timeline_ask(session *replication, uint32_t *timeline, cf_error *error)
{
    PGresult *result = session_query(replication, error, "IDENTIFY_SYSTEM", NULL);

    *timeline = result ? (uint32_t)field_number(result, 0, 1) : 0;
    PQclear(result);
    return result != NULL;
}

/* Each line of a timeline's history has an ancestor's number and where it was left. */
static cf_lsn find_switch(char *history, uint32_t ancestor)
{
    char *lines;

    for (char *line = strtok_r(history, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        char *rest;
        cf_lsn lsn;

        if (strtoul(line, &rest, 10) == ancestor && *rest == '\t') {
            *strchrnul(rest + 1, '\t') = '\0';
            return cf_lsn_parse(rest + 1, &lsn) ? lsn : 0;
        }
    }
    return 0;
}

/* A standby that has crashed takes connections before its replay is back where it was. */
static bool check_replay(capture *c, cf_error *error)
{
    const spool_writer *spool = c->spool;

    c->awaits_replay = c->on_standby && c->has_history &&
                       (c->wal_end < spool->last.end_lsn || c->source.timeline < spool->control.source.timeline);
    if (!c->awaits_replay)
        return true;
    fail(error, CF_ERROR_TEMPORARY,
         "the standby has replayed up to %s on timeline %u, and the spool is at %s on timeline %u",
         cf_lsn_label(c->wal_end).text, c->source.timeline, cf_lsn_label(spool->last.end_lsn).text,
         spool->control.source.timeline);
    return with_hint(error, "Wait until its replay has got there. If it never does, its primary has lost that history, "
                            "and a new spool is needed.");
}

bool timeline_follow(capture *c, const slot_state *slot, cf_error *error)
{
    uint32_t own = c->spool->control.source.timeline;
    cf_lsn switch_lsn = 0;

    c->unproven_timeline = false;
    if (!check_replay(c, error))
        return false;
    if (c->source.timeline == own)
        return true;
    if (c->source.timeline > own) {
        buffer_printf(&c->replication.sql, "TIMELINE_HISTORY %u", c->source.timeline);

        PGresult *result = session_query_buffer(&c->replication, error);

        if (!result)
            return false;
        switch_lsn = find_switch(PQgetvalue(result, 0, 1), own);
        PQclear(result);
    }
    /*
     * A walsender outlives a promotion, so the spool's last transactions may be of the new timeline. Nothing past the
     * switch was confirmed then, and the source will send them again.
     */
    c->unproven_timeline = slot->exists && slot->confirmed <= switch_lsn && switch_lsn < c->spool->last.end_lsn &&
                           c->spool->last.end_lsn > c->spool->control.start_lsn;
    return c->unproven_timeline || spool_change_timeline(c->spool, c->source.timeline, switch_lsn, error);
}
