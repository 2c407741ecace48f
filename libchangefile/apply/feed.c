/* Which changes count towards staleness under apply's options, and when a backfill takes its turn. */
#include "apply/feed.h"

#include "apply/conflict.h"
#include "codec/object.h"
#include "stream/reader.h"

void feed_init(feed *f, const cf_apply_options *options, cf_reader *reader, const buffer *drifts, const position *from)
{
    *f = (feed){.options = options,
                .reader = reader,
                .drifts = drifts,
                .backfill = {reader, &options->observer},
                .since = from ? position_end(*from) : (epoch_lsn){0},
                .has_position = from != NULL,
                .epoch = from ? from->epoch : 0};
}

void feed_free(feed *f)
{
    stale_free(&f->stale);
    map_free(&f->postponed, NULL);
    backfill_free(&f->backfill);
}

bool feed_take_back(feed *f, const char *names, const cf_source *source, position from, cf_error *error)
{
    if (!reader_can_rewind(f->reader))
        return fail(error, CF_ERROR_USAGE, "cannot take a table back in from a pipe: the input is read more than once");
    return backfill_want_named(&f->backfill, names, from, &f->stale, error) &&
           (!backfill_is_coming(&f->backfill) || backfill_prepare(&f->backfill, source, from, error));
}

bool options_skip(const cf_apply_options *options, const cf_transaction *t)
{
    for (size_t i = 0; i < options->skip_xid_count; i++)
        if (options->skip_xids[i] == t->xid)
            return true;
    return false;
}

static void begin(feed *f, const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    if (!feed_goes_on(f))
        f->since = (epoch_lsn){change->source->epoch, t->end_lsn};
    f->skipping = options_skip(f->options, t);

    f->has_missed_history = f->has_position && (t->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) == CF_SNAPSHOT;

    /* Prune has folded the reseed that the target has yet to meet. */
    f->is_promoted = f->has_position && (t->flags & CF_SNAPSHOT) && change->source->epoch > f->epoch;
    f->transaction = *t;
    f->transaction.flags |= CF_RESNAPSHOT;
    f->epoch = change->source->epoch;
    f->has_position = true;
}

/* A dry run lists it, unless a real one would wait for a snapshot. */
static bool entering_is_conflict(const feed *f)
{
    const cf_apply_options *options = f->options;

    return options->on_conflict != CF_STOP ||
           (options->dry_run ? !input_can_heal(f->reader) : options->resolve != NULL);
}

/* It keeps its flag only as a conflict. If only our own selection left it out, the input has more of it. */
static bool enter(feed *f, const cf_change **change, cf_error *error)
{
    const cf_change *entry = *change;
    bool backfills = !f->skipping && entry->previous && reader_can_rewind(f->reader) &&
                     !selector_takes_name(reader_selector(f->reader), entry->previous);

    if (backfills && !backfill_want(&f->backfill, entry->table, error))
        return false;
    if (f->skipping || entering_is_conflict(f))
        return true;
    if (!stale_take(&f->stale, entry, error) || (backfills && !map_put(&f->postponed, entry->table->oid, f, error)))
        return false;
    f->change = *entry;
    f->change.flags = (entry->flags & ~(uint32_t)CF_ENTERED) | CF_ALTERED;
    *change = &f->change;
    return true;
}

static bool is_postponed(const feed *f, const cf_change *change)
{
    return f->postponed.count > 0 && map_get(&f->postponed, change->op == CF_OBJECT ? change_object(change)->table_oid
                                                            : change->table         ? change->table->oid
                                                                                    : 0);
}

static bool take(feed *f, const cf_change **change, cf_error *error)
{
    cf_op op = (*change)->op;

    if (op == CF_BEGIN)
        begin(f, *change);
    if (f->is_promoted) {
        f->change = **change;
        f->change.transaction = &f->transaction;
        *change = &f->change;
    }
    if (op == CF_SCHEMA && ((*change)->flags & CF_ENTERED))
        return enter(f, change, error);
    if (op == CF_COMMIT && backfill_is_coming(&f->backfill)) {
        map_free(&f->postponed, NULL);
        return backfill_prepare(&f->backfill, (*change)->source, reader_position(f->reader), error);
    }
    if (is_postponed(f, *change) && !op_is_schema(op))
        return true;
    if (f->drifts->size > 0 && op_is_row(op) && !f->skipping && drifts_have(f->drifts, *change))
        return stale_enter(&f->stale, *change, "the target's rows have drifted from the source's", error);
    return (f->skipping && !op_is_schema(op)) || stale_take(&f->stale, *change, error);
}

/* A backfill says nothing of the other stale tables, as a later snapshot's beginning does. */
cf_step feed_next(feed *f, const cf_change **change, cf_error *error)
{
    for (;;) {
        bool is_backfill = f->backfill.folded != NULL;
        cf_step step =
            is_backfill ? backfill_next(&f->backfill, change, error) : cf_reader_next(f->reader, change, error);

        if (step == CF_DONE && is_backfill)
            continue;
        if (step != CF_MORE)
            return step;
        if (!(is_backfill ? (*change)->op == CF_BEGIN || stale_take(&f->stale, *change, error)
                          : take(f, change, error)))
            return CF_FAILED;
        if (!stale_hides(&f->stale, *change) && !is_postponed(f, *change))
            return CF_MORE;
    }
}

bool feed_fail(const feed *f, cf_error *error)
{
    cf_change cause = stale_cause(stale_oldest(&f->stale));

    if (input_can_heal(f->reader))
        return fail_until_healed(&f->stale, f->reader, error);
    if (cause.op != CF_SCHEMA)
        return fail_incomplete(&cause, error);
    cause.source = reader_source(f->reader);
    conflict_resolve(&(cf_apply_options){0}, &(cf_apply_result){0}, CF_HISTORY_MISSING, &cause, "", NULL, error);
    return false;
}
