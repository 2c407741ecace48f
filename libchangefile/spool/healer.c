/* Rests nine times as long as a round took, and longer after each failure. */
#include "spool/healer.h"

#include "base/clock.h"
#include "spool/request.h"

#include <stdio.h>

enum {
    REST_FACTOR = 9,
    SHORTEST_REST_MILLISECONDS = 2000,
    LONGEST_RETRY_MILLISECONDS = 600000,
    LOOK_MILLISECONDS = 100,
    FIRST_PATIENCE_SECONDS = 2,
    MOST_DOUBLINGS = 12,
};

static const control *control_of(const healer *h)
{
    return spool_control(h->spool);
}

static void look_for_request(healer *h)
{
    cf_error ignored;

    h->looked_at = clock_milliseconds();
    if (!request_read(h->directory, &h->request_id, &h->request, &ignored) ||
        h->request_id == control_of(h)->answered_request)
        h->request_id = 0;
}

static bool has_untried_work(const healer *h)
{
    const cf_stale_table *stale;

    for (size_t at = 0; (stale = map_next(&control_of(h)->ledger.stale, &at));)
        if (!stale->failed)
            return true;
    return control_of(h)->schema_is_behind;
}

bool healer_has_work(const healer *h)
{
    return h->request_id || spool_needs_healing(control_of(h));
}

bool healer_is_due(healer *h, bool at_once)
{
    int64_t now = clock_milliseconds();

    if (!at_once && now - h->looked_at < LOOK_MILLISECONDS)
        return false;
    look_for_request(h);
    if (!healer_has_work(h) || at_once)
        return healer_has_work(h);

    /* Someone waits for a request, so only open transactions put that off. */
    if (h->request_id)
        return h->timeouts == 0 || now >= h->opened_at + (h->rests_until - h->opened_at) / 5;
    return now >= h->rests_until &&
           (now >= h->retries_at || (!control_of(h)->healing_problem.code && has_untried_work(h)));
}

void healer_open(healer *h)
{
    h->opened_at = clock_milliseconds();
    h->given_up = 0;
}

int healer_patience_seconds(const healer *h)
{
    return FIRST_PATIENCE_SECONDS << h->timeouts;
}

static int raised(int count)
{
    return count < MOST_DOUBLINGS ? count + 1 : count;
}

static void schedule(healer *h, bool has_failed, bool has_timed_out)
{
    int64_t now = clock_milliseconds();
    int64_t rest = (now - h->opened_at) * REST_FACTOR;

    h->failures = has_failed ? raised(h->failures) : 0;
    h->timeouts = has_timed_out ? raised(h->timeouts) : 0;
    h->rests_until = now + (rest > SHORTEST_REST_MILLISECONDS ? rest : SHORTEST_REST_MILLISECONDS);
    rest = has_failed ? (int64_t)SHORTEST_REST_MILLISECONDS << (h->failures - 1) : 0;
    h->retries_at = now + (rest < LONGEST_RETRY_MILLISECONDS ? rest : LONGEST_RETRY_MILLISECONDS);
}

bool healer_close(healer *h, const cf_error *mishap, cf_error *error)
{
    bool has_timed_out = mishap && error_is(mishap, SQLSTATE_LOCK_NOT_AVAILABLE);
    cf_error cause = mishap ? *mishap : h->first_cause;
    uint64_t answered = has_timed_out ? 0 : h->request_id;

    healer_cancel(h);
    if (observer_stops(h->observer) && mishap)
        return true;
    schedule(h, !has_timed_out && (mishap || h->given_up > 0), has_timed_out);
    if (has_timed_out) {
        fail(&cause, CF_ERROR_TEMPORARY, "a snapshot waits for an open transaction or a lock on the source");
        with_hint(&cause, "End that transaction. It is the oldest one in pg_stat_activity or pg_prepared_xacts.");
    } else if (mishap) {
        with_prefix(&cause, "could not take a snapshot: ");
    }
    /* Whoever asked reports it. */
    if (mishap && !answered)
        observer_log(h->observer, "warning: %s%s%s", cause.message, *cause.hint ? ". " : "", cause.hint);
    h->request_id = 0;

    /* A request that fails alone leaves the spool as sound as it was. */
    return spool_record_healing(h->spool, mishap && healer_has_work(h) ? &cause : NULL, answered,
                                mishap || h->given_up > 0 ? &cause : NULL, error);
}

static bool is_reseed(const healer *h)
{
    return h->transaction.flags & CF_SNAPSHOT;
}

static void take_over(healer *h, const cf_source *present)
{
    bool is_first = source_same_database(&h->source, present);

    h->source.epoch++;
    h->source.timeline = present->timeline;
    h->source.server_version = present->server_version;
    h->source.successor_system_identifier = is_first ? 0 : present->system_identifier;
    h->source.successor_database_oid = is_first ? 0 : present->database_oid;
}

static bool make_selectors(healer *h, option_list wanted, const cf_source *present, cf_error *error)
{
    const control *c = control_of(h);

    if (present)
        take_over(h, present);
    return spool_forgets_holds(c, &h->source, &h->forgets_holds, error) &&
           (h->decoding = selector_of_options(spool_decoding_options(c, CF_FORMAT_VERSION, &h->memory), error)) &&
           (h->selector = selector_of_options(
                options_with_holds(wanted, h->forgets_holds ? &(ledger){0} : &c->ledger, &h->memory), error)) &&
           (present || !h->request_id || h->request.size == 0 ||
            ((h->requested = cf_selector_create(error)) &&
             cf_selector_add(h->requested, CF_TABLES, buffer_text(&h->request), error)));
}

/* A source that was restored has given its OIDs out again. */
static bool begin_succession(healer *h, cf_lsn lsn, cf_error *error)
{
    const cf_source *before = &control_of(h)->source;

    h->succession =
        (succession){.selector = h->selector,
                     .encoding = h->source.encoding,
                     .trusts_oids = source_same_present(before, &h->source) && before->timeline == h->source.timeline &&
                                    lsn > spool_reached(h->spool).last_lsn};
    if (control_has_pgoutput(control_of(h)))
        return last_schema_read_file(&h->succession.old, spool_file(h->directory, CATALOG_FILE).text, error);
    return spool_seal(h->spool, error) && last_schema_read(&h->succession.old, h->directory, error);
}

bool healer_begin(healer *h, cf_lsn lsn, cf_time time, const cf_source *present, cf_error *error)
{
    const control *c = control_of(h);
    cf_lsn last = spool_reached(h->spool).last_lsn;

    healer_cancel(h);

    option_list wanted = spool_wanted_options(c, &h->memory);

    h->copied = h->given_up = 0;
    h->source = c->source;
    h->source.format = CF_FORMAT_VERSION;
    h->transaction = (cf_transaction){.flags = CF_RESNAPSHOT | (present ? CF_SNAPSHOT : 0),
                                      .commit_lsn = present && last < lsn ? last : lsn,
                                      .end_lsn = lsn,
                                      .time = time};
    if (!(h->source.selection = selection_text(wanted, &h->memory, error)) ||
        !make_selectors(h, wanted, present, error))
        return false;
    if (healer_takes_all_objects(h) && !begin_succession(h, lsn, error))
        return false;
    h->source.selection_version += c->selection_is_changing;
    return (!h->memory.failed || fail_memory(error)) && spool_begin_snapshot(h->spool, &h->source, error) &&
           healer_write(h, &(cf_change){.op = CF_BEGIN}, error) &&
           (!present || healer_write(h, &(cf_change){.op = CF_GAP}, error));
}

bool healer_may_concern(const healer *h, uint32_t oid)
{
    return healer_takes_all_objects(h) || h->requested || control_of(h)->selection_is_changing ||
           map_get(&control_of(h)->ledger.stale, oid);
}

static bool takes_every_change(const cf_selector *former, const cf_selector *next)
{
    for (; former; former = former->former) {
        if (former->ops && (!next->ops || (next->ops & ~former->ops)))
            return false;
        for (size_t i = 0; i < BUFFER_COUNT(&next->origins, char *); i++)
            if (!selector_takes_origin(former, BUFFER_ITEMS(&next->origins, const char *)[i]))
                return false;
        if (next->origins.size == 0 && !selector_takes_origin(former, "any"))
            return false;
    }
    return true;
}

/* Whether the files so far lack something of the table that the new selection takes. */
static bool joins(healer *h, const cf_table *table)
{
    bool had_exclusions = map_get(&control_of(h)->ledger.held, table->oid);

    for (cf_selector *s = h->decoding->former; s; s = s->former)
        had_exclusions |= selector_note_table(s, table);
    return !selector_takes_name(h->decoding, table) || !takes_every_change(h->decoding->former, h->selector) ||
           (h->forgets_holds && had_exclusions);
}

static bool lacks_history(healer *h, const cf_table *table)
{
    const control *c = control_of(h);

    return is_reseed(h) || map_get(&c->ledger.stale, table->oid) || map_get(&h->doubted, table->oid) ||
           (c->selection_is_changing && joins(h, table));
}

healer_verdict healer_judge(healer *h, const cf_table *description)
{
    cf_selector *oldest = h->decoding;

    while (oldest->former)
        oldest = oldest->former;
    if (!selector_takes_name(h->selector, description))
        return !is_reseed(h) && (selector_takes_name(oldest, description) || map_get(&h->doubted, description->oid))
                   ? HEALER_RELEASES
                   : HEALER_PASSES;
    return (h->requested && selector_takes_name(h->requested, description)) || lacks_history(h, description)
               ? HEALER_COPIES
               : HEALER_PASSES;
}

bool healer_check_request(healer *h, cf_error *error)
{
    const char *unmatched = h->requested ? selector_unmatched_table(h->requested) : NULL;

    if (!unmatched)
        return true;
    fail(error, CF_ERROR_REFUSED, "no logged table that the spool takes matches \"%s\"", unmatched);
    return with_reason(error, *h->source.selection ? CF_REASON_OTHER_SELECTION : CF_REASON_NONE);
}

bool healer_takes_all_objects(const healer *h)
{
    const control *c = control_of(h);

    return is_reseed(h) || control_has_pgoutput(c) || (c->selection_is_changing && c->snapshot);
}

static bool write_change(void *context, const cf_change *change, cf_error *error)
{
    healer *h = context;
    cf_change placed = *change;

    placed.source = &h->source;
    placed.transaction = &h->transaction;
    h->copied += change->op == CF_REPLACE;
    return spool_write(h->spool, &placed, error);
}

bool healer_write(void *context, const cf_change *change, cf_error *error)
{
    healer *h = context;

    if (h->succession.selector && (change->flags & CF_LEFT) &&
        !map_put(&h->succession.old.left, change->table->oid, h, error))
        return false;
    if (!h->succession.selector || change->op == CF_BEGIN || change->op == CF_GAP || (change->flags & CF_LEFT))
        return write_change(h, change, error);
    if (op_is_schema(change->op))
        return succession_take(&h->succession, change, error);

    bool done = succession_give(&h->succession, write_change, h, error);

    succession_free(&h->succession);
    return done && write_change(h, change, error);
}

/* A value that cannot be printed or is damaged, a missing right, or code that is not trusted. */
bool healer_may_give_up(healer *h, const cf_table *table, const cf_error *cause)
{
    return (error_is(cause, "22") || error_is(cause, "54") || error_is(cause, "XX") || error_is(cause, "42501") ||
            cause->reason == CF_REASON_UNTRUSTED) &&
           lacks_history(h, table);
}

bool healer_give_up(healer *h, const cf_table *table, const cf_error *cause, cf_error *error)
{
    cf_error kept = *cause;
    char reason[sizeof kept.message + sizeof ". " + sizeof kept.hint];

    if (h->given_up++ == 0)
        h->first_cause = kept;
    snprintf(reason, sizeof reason, "%s%s%s", kept.message, *kept.hint ? ". " : "", kept.hint);
    observer_log(h->observer, "warning: table %s stays stale: %s", table->label, reason);
    return healer_write(h, &(cf_change){.op = CF_STALE, .table = table, .content = reason}, error);
}

bool healer_has_news(const healer *h)
{
    const control *c = control_of(h);

    return is_reseed(h) || c->selection_is_changing || h->copied > h->given_up ||
           h->given_up != c->ledger.stale.count || has_untried_work(h);
}

bool healer_commit(healer *h, cf_error *error)
{
    bool done = !healer_has_news(h) || healer_write(h, &(cf_change){.op = CF_COMMIT}, error);

    healer_cancel(h);
    return done;
}

void healer_cancel(healer *h)
{
    cf_selector **selectors[] = {&h->selector, &h->decoding, &h->requested};

    spool_cancel_snapshot(h->spool);
    succession_free(&h->succession);
    map_free(&h->doubted, NULL);
    for (size_t i = 0; i < LENGTH(selectors); i++) {
        cf_selector_free(*selectors[i]);
        *selectors[i] = NULL;
    }
    arena_reset(&h->memory);
}

void healer_free(healer *h)
{
    if (h->spool)
        healer_cancel(h);
    arena_free(&h->memory);
    buffer_free(&h->request);
}
