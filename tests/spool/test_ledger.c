/* The control file's ledger is never ahead of the files. */
#include "harness/samples.h"

#include "spool/writer.h"

#include <stdlib.h>

static const cf_transaction transaction = {.xid = 5, .commit_lsn = 10, .end_lsn = 20};

TEST(the_command_after_sealing_saves_no_news_that_a_crash_would_lose)
{
    char directory[] = "/tmp/unit-spool-XXXXXX";
    spool_writer *w = mkdtemp(directory) ? spool_open(directory, &(spool_settings){0}, &error) : NULL;
    const cf_table *table = cf_table_create(
        &(cf_table){.oid = 20000, .schema = "s", .name = "t", .encoding = "UTF8", .replica_identity = 'd'}, &error);
    cf_source source = sample_source;
    cf_change changes[] = {{.op = CF_BEGIN}, {.op = CF_STALE, .table = table, .content = "why"}, {.op = CF_COMMIT}};
    control saved = {0};

    source.format = CF_FORMAT_VERSION;
    CHECK(w && table && spool_create(w, &source, "s", false, NULL, 0, &error) && spool_set_start(w, 1, 0, &error) &&
          spool_make_ready(w, &error) && spool_resume(w, 1, &error));
    for (size_t i = 0; i < LENGTH(changes); i++) {
        changes[i].source = &source;
        changes[i].transaction = &transaction;
        CHECK(spool_write(w, &changes[i], &error));
    }
    CHECK(spool_record_command(w, true, 0, 0, &error) && control_read(directory, &saved, &error));
    CHECK(saved.has_command && saved.ledger.stale.count == 0);
    CHECK(spool_sync(w, &error) && control_read(directory, &saved, &error) && saved.ledger.stale.count == 1);
    control_free(&saved);
    cf_table_release(table);
    spool_close(w);
    CHECK(spool_delete(directory, &error));
}
