/* What capture and the worker share: when a spool is synced and sealed, and how often a snapshot is tried. */
#include "harness/samples.h"

#include "spool/schedule.h"
#include "spool/snapshot.h"

#include <stdlib.h>

TEST(a_sync_or_seal_that_is_asked_for_comes_at_once)
{
    const cf_transaction transaction = {.xid = 5, .commit_lsn = 10, .end_lsn = 20};
    char directory[] = "/tmp/unit-spool-XXXXXX";
    spool_writer *w = mkdtemp(directory) ? spool_open(directory, &(spool_settings){0}, &error) : NULL;
    bool synced;

    CHECK(w && spool_create(w, &sample_source, "s", false, NULL, 0, &error) && spool_set_start(w, 1, 0, &error) &&
          spool_make_ready(w, &error) && spool_resume(w, 1, &error));
    CHECK(spool_write(w, &(cf_change){.op = CF_BEGIN, .source = &sample_source, .transaction = &transaction}, &error));
    CHECK(spool_write(w, &(cf_change){.op = CF_COMMIT, .source = &sample_source, .transaction = &transaction}, &error));
    CHECK(spool_reached(w).received_lsn == 20 && spool_reached(w).durable_lsn == 1);
    CHECK(spool_run_schedule(w, (spool_demand){.sync = true}, &synced, &error) && synced);
    CHECK(spool_reached(w).durable_lsn == 20 && spool_control(w)->sealed_number == 0);
    CHECK(spool_run_schedule(w, (spool_demand){.seal = true}, &synced, &error) && synced);
    CHECK(spool_control(w)->sealed_number == 1);
    spool_close(w);
    CHECK(spool_delete(directory, &error));
}

static bool meet_ddl(void *times_left, bool *changed, cf_error *unused)
{
    (void)unused;
    *changed = (*(int *)times_left)-- > 0;
    return true;
}

TEST(a_snapshot_is_tried_twenty_times)
{
    CHECK(snapshot_retry(meet_ddl, &(int){19}, &error));
    CHECK_FAILS(snapshot_retry(meet_ddl, &(int){20}, &error), "each of 20 attempts");
    CHECK(error_is(&error, "40001") && error.hint[0]);
}
