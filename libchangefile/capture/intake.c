/* Writes each change up to the end, and keeps the spool's schedule. */
#include "capture/intake.h"

#include "base/clock.h"
#include "spool/schedule.h"

enum { LAGGING_MICROSECONDS = 500000 };

bool intake_open(intake *in, cf_lsn confirmed, cf_error *error)
{
    streamer *s = in->streamer;

    if (!spool_resume(s->spool, confirmed, error) || !(in->source_state = s->source->type->open(s->source, error)))
        return false;
    if (in->unproven_timeline)
        spool_expect_last_again(s->spool);
    return true;
}

void intake_close(intake *in)
{
    if (in->source_state)
        in->streamer->source->type->close(in->source_state);
    in->source_state = NULL;
}

static bool note_proof(intake *in, const cf_change *change, cf_error *error)
{
    const streamer *s = in->streamer;
    cf_lsn last = spool_reached(s->spool).last_lsn;

    in->unproven_timeline = change->op != CF_COMMIT || change->transaction->end_lsn < last;
    return in->unproven_timeline || spool_change_timeline(s->spool, s->source->server.identity.timeline, last, error);
}

static bool write_changes(intake *in, cf_error *error)
{
    streamer *s = in->streamer;
    const source_type *type = s->source->type;
    const cf_change *change;
    cf_step step;

    while ((step = type->next(in->source_state, &change, error)) == CF_MORE) {
        const cf_transaction *t = change->transaction;

        if (!sampler_meet(&s->source->sequences, change, error))
            return false;
        if (change->op == CF_BEGIN) {
            in->lagging = in->sent_at - t->time > LAGGING_MICROSECONDS && t->time != 0;
            if (s->end_lsn && t->end_lsn > s->end_lsn) {
                s->finished = true;
                return spool_advance(s->spool, s->end_lsn < t->commit_lsn ? s->end_lsn : t->commit_lsn, 0, error);
            }
        }
        if (!spool_write(s->spool, change, error) || (in->unproven_timeline && !note_proof(in, change, error)))
            return false;
    }
    return step == CF_DONE;
}

bool intake_take(intake *in, span message, cf_time sent_at, cf_error *error)
{
    in->heard_at = -1;
    in->sent_at = sent_at;
    return in->streamer->source->type->load(in->source_state, message, error) && write_changes(in, error);
}

bool intake_reach(intake *in, cf_lsn lsn, cf_time time, cf_error *error)
{
    spool_writer *spool = in->streamer->spool;
    bool is_new = lsn > spool_reached(spool).received_lsn;

    if (!in->streamer->source->type->look || (!intake_holds(in) && !is_new && !in->looks_again))
        return spool_in_transaction(spool) || spool_advance(spool, lsn, time, error);
    in->looks_again = is_new;
    in->held_lsn = lsn;
    in->held_time = time;
    return true;
}

bool intake_is_in_transaction(const intake *in)
{
    const source_type *type = in->streamer->source->type;

    return spool_in_transaction(in->streamer->spool) || (type->is_gathering && type->is_gathering(in->source_state));
}

bool intake_holds(const intake *in)
{
    const source_type *type = in->streamer->source->type;

    return type->look && (in->held_lsn || type->holds(in->source_state));
}

bool intake_release(intake *in, cf_error *error)
{
    streamer *s = in->streamer;
    cf_lsn lsn = in->held_lsn;
    bool has_looked;

    if (s->finished || !intake_holds(in))
        return true;
    if (!s->source->type->look(in->source_state, &has_looked, error) || (has_looked && !write_changes(in, error)))
        return false;
    if (!has_looked || !lsn || s->finished || s->source->type->holds(in->source_state))
        return true;
    in->held_lsn = 0;
    return spool_advance(s->spool, lsn, in->held_time, error);
}

bool intake_run_schedule(intake *in, bool wants_sync, bool *synced, cf_error *error)
{
    streamer *s = in->streamer;

    in->heard_at = in->heard_at < 0 ? clock_milliseconds() : in->heard_at;
    in->seal_wanted |= s->should_seal && s->should_seal(s->source->observer->context);
    if (spool_in_transaction(s->spool))
        return true;

    spool_demand demand = {
        .seal = in->seal_wanted, .sync = wants_sync, .catching_up = in->lagging, .heard_at = in->heard_at};

    in->seal_wanted = false;
    return sampler_run_schedule(&s->source->sequences, demand, synced, error);
}
