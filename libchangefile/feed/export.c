/* The rounds of an export. As with apply, the true position is with the output, and the spool has a copy. */
#include "base/clock.h"
#include "codec/change.h"
#include "feed/shelf.h"
#include "feed/source.h"
#include "spool/consumer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUND_BYTES = 1024 * 1024 * 1024, ASK_MILLISECONDS = 50, MARK_NUMBERS = 7 };

struct cf_export {
    cf_observer observer;
    bool follows;
    int64_t round_milliseconds;
    cf_selector *selector;
    cf_reader *reader;
    cf_consumer *consumer;
    shelf shelf;

    uint64_t system_identifier;
    uint32_t database_oid;
    position reached; /* the last transaction that the shelf has whole */
    position stored;  /* the same, at the last round's end */
    char mark[MARK_NUMBERS * 21];

    int64_t round_began_at;
    int64_t asked_at;
    bool round_is_over;
    bool has_ended;
    cf_error failure; /* it sticks; one between transactions waits for the round before it to be stored */
};

static bool read_mark(cf_export *e, const char *mark, cf_error *error)
{
    uint64_t n[MARK_NUMBERS];
    char *end = (char *)mark;

    for (int i = 0; i < MARK_NUMBERS; i++) {
        const char *start = end;

        n[i] = strtoull(start, &end, 10);
        if (end == start || *end != (i + 1 < MARK_NUMBERS ? ' ' : '\0'))
            return fail_damaged(error, "the stored position is damaged");
    }
    e->system_identifier = n[0];
    e->database_oid = (uint32_t)n[1];
    e->reached = (position){n[3], (uint32_t)n[4], (cf_time)n[5], (uint32_t)n[6], (uint32_t)n[2]};
    return true;
}

static void write_mark(cf_export *e)
{
    const position *p = &e->reached;

    e->stored = *p;
    if (p->end_lsn)
        snprintf(e->mark, sizeof e->mark, "%" PRIu64 " %u %u %" PRIu64 " %u %" PRIu64 " %u", e->system_identifier,
                 e->database_oid, p->epoch, p->end_lsn, p->xid, (uint64_t)p->time, p->timeline);
}

static bool check_source(cf_export *e, const cf_source *source, cf_error *error)
{
    if (source->patch)
        return fail(error, CF_ERROR_REFUSED, "a patch has no position, so it cannot be exported");
    if (e->reached.end_lsn &&
        (source->system_identifier != e->system_identifier || source->database_oid != e->database_oid)) {
        fail(error, CF_ERROR_REFUSED, "the output has the changes of another database than the input");
        return with_hint(error, "Give this input a folder of its own.");
    }
    e->system_identifier = source->system_identifier;
    e->database_oid = source->database_oid;
    return true;
}

static bool resume(cf_export *e, cf_error *error)
{
    cf_source source;
    batch place;
    cf_step step = reader_peek_start(e->reader, &source, &place, error);

    if (step == CF_DONE)
        return fail(error, CF_ERROR_REFUSED, "the input is empty, and the output has changes from another");
    return step == CF_MORE && check_source(e, &source, error) && reader_resume(e->reader, &source, e->reached, error);
}

cf_export *cf_export_open(const cf_export_options *o, cf_error *error)
{
    cf_export *e = allocate(sizeof *e, error);

    if (!e)
        return NULL;
    e->observer = o->observer;
    e->follows = o->follow;
    e->round_milliseconds = (int64_t)(o->round_seconds * 1000);
    e->round_began_at = clock_milliseconds();
    e->shelf.scribe = (scribe){.has_changes = true, .keeps_unfit = true, .observer = &e->observer};
    if ((!o->mark || !*o->mark || read_mark(e, o->mark, error)) &&
        (e->selector = input_selector(&o->input, NULL, error)) &&
        (e->reader = input_reader(&o->input, e->selector, o->follow, error)) &&
        (!o->consumer || !reader_sole_spool(e->reader) ||
         (e->consumer = consumer_open_mirror(e->reader, o->consumer, &e->observer, error))) &&
        (!e->reached.end_lsn || resume(e, error))) {
        cf_reader_want_objects(e->reader);
        write_mark(e);
        return e;
    }
    cf_export_close(e);
    return NULL;
}

static bool end_round(cf_export *e, cf_error *error)
{
    e->round_is_over = true;
    write_mark(e);
    return shelf_end_round(&e->shelf, error);
}

static bool between_transactions(cf_export *e, bool is_at_end, cf_error *error)
{
    int64_t now = clock_milliseconds();
    position last = reader_position(e->reader);

    if (last.end_lsn && !check_source(e, reader_source(e->reader), error))
        return false;
    e->reached = last;
    e->shelf.scribe.stamp[OWN_ORDINAL].number = 0;
    if (is_at_end) {
        cf_step step = e->follows ? cf_reader_wait(e->reader, &e->failure) : CF_DONE;
        const char *unmatched = step == CF_DONE && !e->mark[0] ? cf_selector_unmatched(e->selector) : NULL;

        if (unmatched)
            observer_log(&e->observer, "warning: %s", unmatched);
        e->has_ended = step == CF_DONE;
    }
    if (now - e->asked_at >= ASK_MILLISECONDS) {
        e->asked_at = now;
        e->has_ended |= observer_stops(&e->observer);
    }
    return !(e->has_ended || e->failure.code || e->shelf.round_bytes >= ROUND_BYTES ||
             (e->follows && now - e->round_began_at >= e->round_milliseconds)) ||
           end_round(e, error);
}

static bool read_on(cf_export *e, cf_error *error)
{
    const cf_change *change;
    cf_step step = input_next(e->reader, &change, error);

    if (step == CF_FAILED && e->shelf.scribe.stamp[OWN_ORDINAL].number == 0) {
        e->failure = *error;
        return end_round(e, error);
    }
    if (step == CF_MORE && change->op != CF_COMMIT)
        return shelf_add(&e->shelf, change, error);
    return step != CF_FAILED && between_transactions(e, step == CF_DONE, error);
}

cf_step cf_export_next(cf_export *e, cf_export_batch *next, cf_error *error)
{
    while (!shelf_take(&e->shelf, next)) {
        if (e->round_is_over || cf_export_has_ended(e)) {
            e->round_is_over = false;
            e->round_began_at = clock_milliseconds();
            return CF_DONE;
        }
        if (e->failure.code) {
            *error = e->failure;
            return CF_FAILED;
        }
        if (!read_on(e, error)) {
            e->failure = *error;
            e->round_is_over = false;
            return CF_FAILED;
        }
    }
    return CF_MORE;
}

const char *cf_export_mark(const cf_export *e)
{
    return e->mark;
}

const char *cf_export_retyping(const cf_export *e)
{
    return e->shelf.retyping.text;
}

bool cf_export_confirm(cf_export *e, cf_error *error)
{
    return !e->consumer || consumer_mirror(e->consumer, e->stored.end_lsn ? &e->stored : NULL, error);
}

bool cf_export_has_ended(const cf_export *e)
{
    return e->has_ended && !e->failure.code;
}

void cf_export_close(cf_export *e)
{
    if (!e)
        return;
    shelf_free(&e->shelf);
    cf_consumer_close(e->consumer);
    cf_reader_close(e->reader);
    cf_selector_free(e->selector);
    free(e);
}
