/* Holds each file and transaction against those before it. */
#include "stream/continuity.h"

/* Commit times can be slightly out of order. */
enum { CLOCK_SLACK_MICROSECONDS = 100000 };

/* Transactions that were read with nothing missing between them. */
typedef struct stretch {
    epoch_lsn first;
    epoch_lsn last;
    size_t input;
} stretch;

static bool remember_source(continuity *c, const cf_source *source, cf_error *error)
{
    c->source = *source;
    buffer_reset(&c->selection);
    buffer_string(&c->selection, source->selection);
    return buffer_check(&c->selection, error);
}

bool continuity_resume(continuity *c, const cf_source *source, position last, cf_error *error)
{
    stretch applied = {.last = position_end(last)};

    c->last = last;
    c->resumed = true;
    BUFFER_PUSH(&c->stretches, applied);
    return buffer_check(&c->stretches, error) && remember_source(c, source, error);
}

static bool check_chain(const continuity *c, const batch *place, cf_error *error)
{
    unsigned long long before = c->batch.number;
    unsigned long long number = place->number;

    if (before == 0 || place->spool_id != c->batch.spool_id || (number == before && !c->batch_is_whole))
        return true;
    if (number <= before) {
        fail(error, CF_ERROR_REFUSED, "batch %llu comes after batch %llu", number, before);
        return with_hint(error, "Give each batch file once and in order, or give the spool's directory.");
    }
    if (place->is_base)
        return true;
    if (number > before + 1)
        return fail_damaged(error, "batch %llu, which comes before this one, is missing", before + 1);
    if (c->batch_is_whole && place->previous_checksum != c->batch_checksum)
        return fail_damaged(error, "the file before this one is not the batch %llu that it was written after", before);
    return true;
}

bool continuity_start(continuity *c, const cf_source *source, const batch *place, size_t input, cf_error *error)
{
    /* A spool's selection may change from one version to the next. */
    bool same_selection = span_equal(buffer_span(&c->selection), span_of(source->selection)) ||
                          source->selection_version != c->source.selection_version;
    bool chained = place->number > 0 && c->batch.number > 0 && place->spool_id == c->batch.spool_id;

    /* Another database, another selection in another file, or a patch is a history of its own. */
    if (!source_same_database(&c->source, source) || (!same_selection && input != c->input) || source->patch ||
        c->source.patch) {
        c->last = (position){0};
        c->stretches.size = 0;
    }
    if (place->number > 0 && !check_chain(c, place, error))
        return false;
    if (!chained || place->is_base)
        c->behind =
            place->start_lsn > 0 && comes_before((epoch_lsn){source->epoch, place->start_lsn}, position_end(c->last));
    c->new_stretch |= !chained && input != c->input;
    c->samples_met = 0;
    c->samples_read = chained && place->number == c->batch.number && !place->is_base ? c->samples_read : 0;
    c->lenient = !same_selection;
    c->input = input;
    c->batch = *place;
    c->batch_is_whole = false;
    return remember_source(c, source, error);
}

void continuity_end(continuity *c, uint64_t checksum)
{
    c->batch_is_whole = true;
    c->batch_checksum = c->batch.is_base ? c->batch.base_checksum : checksum;
}

static bool fail_fork(const continuity *c, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the input overlaps %s but does not hold its last transaction",
         c->is_consumer ? "what the consumer has"
         : c->resumed   ? "what the target has"
                        : "what was read before");
    with_detail(error, "That is transaction %u, which ends at %s.", c->last.xid,
                cf_position_label(c->last.epoch, c->last.end_lsn).text);
    return with_hint(error, "The source may have been restored to an earlier point, or the input compacted or "
                            "filtered. Use the original input, or begin again with a new target.");
}

static bool was_read(const continuity *c, epoch_lsn end)
{
    const stretch *stretches = BUFFER_ITEMS(&c->stretches, stretch);

    for (size_t i = BUFFER_COUNT(&c->stretches, stretch); i-- > 0;) {
        /* A slot can fall back to before the file's first transaction, but an earlier file cannot come later. */
        if (!comes_before(end, stretches[i].first) || stretches[i].input == c->input)
            return !comes_before(stretches[i].last, end);
    }
    return false;
}

cf_step continuity_check(continuity *c, const cf_transaction *t, cf_error *error)
{
    if (c->last.end_lsn == 0 || c->source.patch)
        return CF_MORE;

    bool forked = t->end_lsn > c->last.end_lsn
                      ? c->behind || t->commit_lsn < c->last.end_lsn
                      : t->end_lsn == c->last.end_lsn && t->xid && c->last.xid && t->xid != c->last.xid;

    /* A later epoch owes nothing to the last transaction, which its source may never have had. */
    if (forked && !c->lenient && c->source.epoch == c->last.epoch) {
        fail_fork(c, error);
        return CF_FAILED;
    }
    c->behind = continuity_is_behind(c, t->end_lsn);
    if (continuity_is_new(c, t->end_lsn))
        return CF_MORE;
    if (!was_read(c, continuity_here(c, t->end_lsn))) {
        fail(error, CF_ERROR_REFUSED, "transaction %u at %s comes after a later one", t->xid,
             cf_position_label(c->source.epoch, t->end_lsn).text);
        with_hint(error, "Give the files oldest first.");
        return CF_FAILED;
    }
    c->new_stretch = false;
    c->repeat = (position){t->end_lsn, t->xid, t->xid ? t->time : 0, c->source.timeline, c->source.epoch};
    return CF_DONE;
}

bool continuity_commit(continuity *c, const cf_transaction *t, cf_error *error)
{
    c->last = (position){t->end_lsn, t->xid, t->time, c->source.timeline, c->source.epoch};
    if (c->new_stretch || c->stretches.size == 0) {
        stretch fresh = {continuity_here(c, t->commit_lsn), position_end(c->last), c->input};

        c->new_stretch = false;
        BUFFER_PUSH(&c->stretches, fresh);
        return buffer_check(&c->stretches, error);
    }
    BUFFER_ITEMS(&c->stretches, stretch)[BUFFER_COUNT(&c->stretches, stretch) - 1].last = position_end(c->last);
    return true;
}

bool continuity_take_sample(continuity *c, const cf_transaction *sample)
{
    if (++c->samples_met <= c->samples_read)
        return false;
    c->samples_read = c->samples_met;
    return !continuity_is_behind(c, sample->end_lsn) &&
           (!c->is_consumer ||
            sample_comes_before(c->earlier, (sample_mark){c->batch.number, c->batch.is_base ? 0 : c->samples_met}));
}

bool continuity_finish(const continuity *c, cf_error *error)
{
    /* What lies earlier in the WAL but happened later comes from a source that was restored. */
    bool later = c->repeat.timeline > c->last.timeline ||
                 (c->last.xid && c->repeat.time - CLOCK_SLACK_MICROSECONDS > c->last.time);

    return !(c->resumed && c->behind && later && c->repeat.epoch == c->last.epoch) || fail_fork(c, error);
}

void continuity_free(continuity *c)
{
    buffer_free(&c->selection);
    buffer_free(&c->stretches);
}
