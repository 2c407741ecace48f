/* A consumer in the C API: confirming late, and a prune beside it. */
#include "harness/samples.h"

#include "spool/directory.h"
#include "spool/writer.h"

#include <stdlib.h>

/* One file for each of the transactions 1 to `count`. */
static bool write_spool(const char *directory, uint32_t count)
{
    spool_writer *w = spool_open(directory, &(spool_settings){0}, &error);
    bool done = w && spool_create(w, &sample_source, "s", false, NULL, 0, &error) && spool_set_start(w, 1, 0, &error) &&
                spool_make_ready(w, &error) && spool_resume(w, 1, &error);

    for (uint32_t xid = 1; done && xid <= count; xid++) {
        cf_lsn end = 10 * (cf_lsn)xid;
        const cf_transaction t = {.xid = xid, .commit_lsn = end - 1, .end_lsn = end, .time = xid};
        const cf_op ops[] = {CF_BEGIN, CF_MESSAGE, CF_COMMIT};

        for (size_t i = 0; done && i < LENGTH(ops); i++)
            done = spool_write(
                w, &(cf_change){.op = ops[i], .source = &sample_source, .transaction = &t, .prefix = "", .content = ""},
                &error);
        done = done && spool_seal(w, &error);
    }
    spool_close(w);
    return done;
}

static cf_consumer *open_feed(const char *directory, cf_reader **reader)
{
    *reader = cf_reader_create(NULL, &error);
    return cf_reader_add_path(*reader, directory, &error) ? cf_consumer_open(*reader, "feed", NULL, &error) : NULL;
}

/* The xid of the next such change, or 0. */
static uint32_t read_to(cf_reader *reader, cf_op op)
{
    const cf_change *change;

    while (cf_reader_next(reader, &change, &error) == CF_MORE)
        if (change->op == op)
            return change->transaction->xid;
    return 0;
}

static uint64_t discard_all(const char *directory)
{
    cf_prune_result result;

    CHECK(cf_prune(&(cf_prune_options){.directory = directory, .keep = "1s", .discard = true}, &result, &error));
    return result.last_batch;
}

TEST(a_consumer_confirms_late_and_starts_beside_a_prune)
{
    char directory[] = "/tmp/unit-spool-XXXXXX";
    cf_reader *reader;

    CHECK(mkdtemp(directory) && write_spool(directory, 5));

    cf_consumer *feed = open_feed(directory, &reader);
    CHECK(feed && discard_all(directory) == 0);
    for (uint32_t xid = 1; xid <= 4; xid++)
        CHECK(read_to(reader, CF_MESSAGE) == xid);

    cf_position reached = cf_consumer_reached(feed);
    CHECK(reached.xid == 3 && read_to(reader, CF_ROW) == 0 && cf_consumer_confirm(feed, &reached, &error));
    cf_consumer_close(feed);
    cf_reader_close(reader);

    CHECK((feed = open_feed(directory, &reader)) != NULL && discard_all(directory) == 3);
    CHECK(read_to(reader, CF_COMMIT) == 4 && read_to(reader, CF_COMMIT) == 5);
    cf_consumer_close(feed);
    cf_reader_close(reader);
    CHECK(spool_delete(directory, &error) && !mkdir(directory, S_IRWXU) && spool_delete(directory, &error));
}
