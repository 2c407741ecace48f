/* Bounds against a discarded base that does not say when it ends, as the first release wrote them. */
#include "harness/samples.h"

#include "stream/sealed.h"
#include "stream/selector.h"

static bool keep_frame(void *file, span bytes, bool closing, cf_error *unused)
{
    (void)closing;
    (void)unused;
    buffer_append(file, bytes.data, bytes.size);
    return true;
}

/* All up to LSN 500 is gone. What is left is one transaction at time 70, or nothing. */
static void write_spool(buffer files[2], bool has_transaction)
{
    cf_transaction t = {.xid = 7, .commit_lsn = 700, .end_lsn = 748, .time = 70};
    const cf_change changes[] = {{.op = CF_BEGIN}, {.op = CF_MESSAGE, .prefix = "", .content = ""}, {.op = CF_COMMIT}};

    for (uint64_t i = 0; i < 2; i++) {
        batch place = {.spool_id = 1, .number = i + 1, .start_lsn = 500, .is_base = i == 0, .discarded = i == 0};
        sealer s = {0};

        sealer_init(&s, keep_frame, &files[i]);
        CHECK(sealer_start(&s, &sample_source, &place, &error));
        for (size_t j = 0; i == 1 && has_transaction && j < LENGTH(changes); j++) {
            cf_change change = changes[j];

            change.source = &sample_source;
            change.transaction = &t;
            CHECK(sealer_write(&s, &change, &error));
        }
        CHECK(sealer_finish(&s, &error));
        sealer_free(&s);
    }
}

static bool reads(bool has_transaction, cf_rule rule, bound b)
{
    buffer files[2] = {0};
    cf_summary summary = {0};
    cf_selector *selector = cf_selector_create(&error);

    write_spool(files, has_transaction);
    CHECK(selector_set_bound(selector, rule, b, &error));

    cf_reader *reader = cf_reader_create(selector, &error);
    for (size_t i = 0; i < 2; i++)
        CHECK(cf_reader_add_memory(reader, files[i].data, files[i].size, "batch", &error));

    bool done = cf_summarize(reader, &summary, &error);
    cf_summary_clear(&summary);
    cf_reader_close(reader);
    cf_selector_free(selector);
    buffer_free(&files[0]);
    buffer_free(&files[1]);
    return done;
}

static bound at_time(cf_time time)
{
    return (bound){.given = true, .is_time = true, .time = time};
}

TEST(a_time_must_be_vouched_for_by_a_transaction_that_is_left)
{
    for (cf_rule rule = CF_START; rule <= CF_END; rule++) {
        CHECK(reads(true, rule, at_time(70)) && reads(true, rule, at_time(71)));
        CHECK_FAILS(reads(true, rule, at_time(69)), "may lie in history that was pruned");
        CHECK_FAILS(reads(false, rule, at_time(71)), "may lie in history that was pruned");
    }
    CHECK(!reads(true, CF_START, at_time(69)) && error.reason == CF_REASON_GAP && strcmp(error.facts[0], "0/1F4") == 0);
    CHECK(reads(true, CF_START, (bound){.given = true, .lsn = 0x1F4}));
}
