/* Comparing the timelines of the source and the spool. */
#include "capture/timeline.h"

#include <stdlib.h>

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
bool timeline_check_replay(const source_server *server, const spool_writer *spool, cf_error *error)
{
    uint32_t own = spool_control(spool)->source.timeline;
    cf_lsn last = spool_reached(spool).last_lsn;

    if (!server->on_standby || (server->wal_end >= last && server->identity.timeline >= own))
        return true;
    fail(error, CF_ERROR_TEMPORARY,
         "the standby has replayed up to %s on timeline %u, and the spool is at %s on timeline %u",
         cf_lsn_label(server->wal_end).text, server->identity.timeline, cf_lsn_label(last).text, own);
    return with_hint(error, "Wait until its replay has got there. If it never does, its primary has lost that history, "
                            "and a new spool is needed.");
}

bool timeline_follow(source_server *server, spool_writer *spool, const slot_state *slot, bool *unproven,
                     cf_error *error)
{
    uint32_t own = spool_control(spool)->source.timeline;
    cf_lsn last = spool_reached(spool).last_lsn;
    cf_lsn switch_lsn = 0;

    *unproven = false;
    if (server->identity.timeline == own)
        return true;
    if (server->identity.timeline > own) {
        buffer_printf(&server->replication.sql, "TIMELINE_HISTORY %u", server->identity.timeline);

        PGresult *result = session_query_buffer(&server->replication, error);

        if (!result)
            return false;
        switch_lsn = find_switch(PQgetvalue(result, 0, 1), own);
        PQclear(result);
    }
    /*
     * A walsender outlives a promotion, so the spool's last transactions may be of the new timeline. Nothing past the
     * switch was confirmed then, and the source will send them again.
     */
    *unproven =
        slot->exists && slot->confirmed <= switch_lsn && switch_lsn < last && last > spool_control(spool)->start_lsn;
    return *unproven || spool_change_timeline(spool, server->identity.timeline, switch_lsn, error);
}
