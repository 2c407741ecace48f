/* A writer that has failed stays failed, also when the cause has passed. */
#include "harness/samples.h"

#include "spool/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const cf_transaction transaction = {.xid = 5, .commit_lsn = 10, .end_lsn = 20};
static const cf_change begin = {.op = CF_BEGIN, .source = &sample_source, .transaction = &transaction};
static const cf_change commit = {.op = CF_COMMIT, .source = &sample_source, .transaction = &transaction};

static bool write_unless_full(void *full, const void *bytes, size_t size)
{
    (void)bytes;
    (void)size;
    errno = ENOSPC;
    return !*(bool *)full;
}

TEST(a_failed_writer_finishes_nothing)
{
    bool full = false;
    cf_writer *w = cf_writer_create(&(cf_output){.write = write_unless_full, .context = &full}, &sample_source, &error);

    CHECK(w && cf_writer_write(w, &begin, &error) && cf_writer_write(w, &commit, &error));
    full = true;
    CHECK_FAILS(cf_writer_finish(w, &error), "No space");
    full = false;
    CHECK_FAILS(cf_writer_write(w, &begin, &error), "No space");
    CHECK_FAILS(cf_writer_finish(w, &error), "No space");
    cf_writer_close(w);
}

TEST(a_failed_spool_writer_seals_and_records_nothing)
{
    char directory[] = "/tmp/unit-spool-XXXXXX";
    spool_writer *w = mkdtemp(directory) ? spool_open(directory, &(spool_settings){0}, &error) : NULL;
    spool_path obstacle = spool_file(directory, CONTROL_DRAFT_FILE);
    listing files;

    CHECK(w && spool_create(w, &sample_source, "s", false, NULL, 0, &error) && spool_set_start(w, 1, 0, &error) &&
          spool_make_ready(w, &error) && spool_resume(w, 1, &error));
    CHECK(spool_write(w, &begin, &error) && spool_write(w, &commit, &error) && mkdir(obstacle.text, S_IRWXU) == 0);
    CHECK_FAILS(spool_sync(w, &error), CONTROL_DRAFT_FILE);
    CHECK(rmdir(obstacle.text) == 0);

#define CHECK_STILL_FAILS(call) (error.message[0] = '\0', CHECK_FAILS(call, CONTROL_DRAFT_FILE))
    CHECK_STILL_FAILS(spool_write(w, &begin, &error));
    CHECK_STILL_FAILS(spool_advance(w, 30, 0, &error));
    CHECK_STILL_FAILS(spool_flush(w, &error));
    CHECK_STILL_FAILS(spool_sync(w, &error));
    CHECK_STILL_FAILS(spool_seal(w, &error));
    CHECK_STILL_FAILS(spool_abandon(w, &error));
    CHECK_STILL_FAILS(spool_resume(w, 1, &error));
    CHECK_STILL_FAILS(spool_record_worker(w, 10, true, &error));
    CHECK_STILL_FAILS(spool_make_ready(w, &error));
    CHECK_STILL_FAILS(spool_set_start(w, 40, 0, &error));
    CHECK_STILL_FAILS(spool_create(w, &sample_source, "s", false, NULL, 0, &error));
    CHECK(spool_control(w)->complete_lsn == 1 && spool_list(directory, &files, &error) && files.last == 0);
    spool_close(w);
    CHECK(spool_delete(directory, &error));
}
