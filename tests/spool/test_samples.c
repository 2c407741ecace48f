/* Samples of sequences: their place in a spool, and which readers get them. */
#include "harness/samples.h"

#include "codec/object.h"
#include "schema/sequences.h"
#include "stream/reader.h"

#include <stdlib.h>

static bool write_transaction(sampler *s, cf_lsn end, const cf_object *altered)
{
    const cf_transaction t = {.xid = (uint32_t)end, .commit_lsn = end - 1, .end_lsn = end, .time = (cf_time)end};
    const cf_change changes[] = {{.op = CF_BEGIN},
                                 {.op = CF_OBJECT, .flags = CF_ALTERED, .object = altered, .previous_object = altered},
                                 {.op = CF_COMMIT}};

    for (size_t i = 0; i < LENGTH(changes); i++) {
        cf_change change = changes[i];

        change.source = &spool_control(s->spool)->source;
        change.transaction = &t;
        if ((altered || change.op != CF_OBJECT) &&
            !(sampler_meet(s, &change, &error) && spool_write(s->spool, &change, &error)))
            return false;
    }
    return true;
}

static bool sample(sampler *s, int64_t value, cf_lsn at)
{
    sequence_reading reading = {
        .oid = 7, .schema = "public", .name = "s", .is_read = true, .called = true, .value = value};
    bool has_news;

    s->readings.size = 0;
    BUFFER_PUSH(&s->readings, reading);
    sampler_schedule(s, at);
    return sampler_find_news(s, &has_news, &error) && has_news && sampler_catch_up(s, &error);
}

static bool gives(const char *directory, const cf_source *source, cf_lsn resumed_at, const char *expected)
{
    cf_reader *r = cf_reader_create(NULL, &error);
    const cf_change *change;
    buffer text = {0};

    cf_reader_want_objects(r);

    bool done =
        cf_reader_add_path(r, directory, &error) && reader_resume(r, source, (position){.end_lsn = resumed_at}, &error);

    while (done && cf_reader_next(r, &change, &error) == CF_MORE)
        if (change->op == CF_SEQUENCE)
            buffer_printf(&text, "%s=%s@%d ", change->object->name, object_trait(change->object, "value"),
                          (int)change->transaction->end_lsn);
    done = done && strcmp(buffer_text(&text), expected) == 0;
    buffer_free(&text);
    cf_reader_close(r);
    return done;
}

TEST(a_sample_waits_for_its_place_and_outlives_a_kill)
{
    char directory[] = "/tmp/unit-spool-XXXXXX";
    cf_source source = sample_source;
    sampler s = {.spool = mkdtemp(directory) ? spool_open(directory, &(spool_settings){0}, &error) : NULL};
    const cf_object *renamed = cf_object_create(
        &(cf_object){.catalog = CATALOG_RELATION, .oid = 7, .kind = "sequence", .schema = "public", .name = "r"},
        &error);

    source.format = 2;
    CHECK(s.spool && spool_create(s.spool, &source, "s", false, NULL, 0, &error) &&
          spool_set_start(s.spool, 1, 0, &error) && spool_make_ready(s.spool, &error) &&
          spool_resume(s.spool, 1, &error));
    CHECK(sample(&s, 1, 25) && write_transaction(&s, 10, NULL) && write_transaction(&s, 20, renamed));
    CHECK(write_transaction(&s, 30, NULL) && sample(&s, 2, 30) && spool_seal(s.spool, &error));
    CHECK(sample(&s, 3, 30));
    for (int round = 0; round < 2; round++) {
        spool_close(s.spool);
        CHECK((s.spool = spool_open(directory, &(spool_settings){0}, &error)) != NULL);
        CHECK(spool_control(s.spool)->sealed_number == 2 && spool_reached(s.spool).last_lsn == 30);
    }
    CHECK(gives(directory, &source, 10, "r=1@20 s=2@30 s=3@30 "));
    CHECK(gives(directory, &source, 20, "r=1@20 s=2@30 s=3@30 "));
    CHECK(gives(directory, &source, 30, "s=2@30 s=3@30 "));
    CHECK(gives(directory, &source, 40, ""));
    spool_close(s.spool);
    sampler_free(&s);
    cf_object_release(renamed);
    CHECK(spool_delete(directory, &error));
}
