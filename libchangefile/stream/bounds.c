/* Holds each transaction, and each hole in the input, against the selector's start and end. */
#include "stream/bounds.h"

#include <stdio.h>

typedef struct point_label {
    char text[2 * sizeof(cf_label)];
} point_label;

cf_label bounds_label(const bounds *b, epoch_lsn at)
{
    cf_label label;

    if (b->newest_epoch == 0 || at.epoch > 0 || at.lsn == 0)
        return cf_position_label(at.epoch, at.lsn);
    snprintf(label.text, sizeof label.text, "0:%.20s", cf_lsn_label(at.lsn).text);
    return label;
}

static epoch_lsn here(const bounds *b, cf_lsn lsn)
{
    return continuity_here(b->continuity, lsn);
}

static point_label label_point(const bounds *b, epoch_lsn at, cf_time time)
{
    point_label label;

    snprintf(label.text, sizeof label.text, time ? "%.32s (%s)" : "%.32s", bounds_label(b, at).text,
             cf_time_label(time).text);
    return label;
}

/* What recover wraps a CF_GAP in. */
static bool marks_gap(const cf_transaction *t)
{
    return t->xid == 0 && t->time == 0 && t->flags == 0 && t->commit_lsn < t->end_lsn;
}

static const char *holder(const bounds *b)
{
    return b->continuity->is_consumer ? "the consumer" : b->continuity->resumed ? "the target" : "the input before it";
}

/* Whether all that lies beyond the last transaction lies beyond the bound too. */
static bool has_reached(const bounds *b, const bound *limit)
{
    const position *last = &b->continuity->last;

    return last->end_lsn > 0 && bound_is_passed(limit, (epoch_lsn){last->epoch, last->end_lsn + 1}, last->time);
}

/* A bare LSN that the input has not come to may lie in an epoch that was not known at first. */
static void carry_over(const bounds *b, bound *limit)
{
    if (!limit->has_epoch && limit->lsn > 0 && !has_reached(b, limit))
        limit->epoch = b->newest_epoch;
}

void bounds_enter_file(bounds *b, const batch *place, bool takes_damaged)
{
    epoch_lsn reached = position_end(b->continuity->last);
    epoch_lsn start = here(b, place->start_lsn);

    if (start.epoch > b->newest_epoch) {
        b->newest_epoch = start.epoch;
        carry_over(b, &b->start);
        carry_over(b, &b->end);
    }
    b->overtaken = place->is_base && b->file.number > 0 && b->file.spool_id == place->spool_id;
    if (b->overtaken && reached.lsn == 0)
        reached = b->hole.from.lsn ? b->hole.from : (epoch_lsn){b->file_epoch, b->file.start_lsn};
    if (start.lsn > 0 && comes_before(reached, start) && (reached.lsn > 0 || place->discarded) &&
        comes_before(b->hole.to, start) && (place->discarded || !takes_damaged))
        b->hole = (hole){place->discarded ? HOLE_DISCARDED : HOLE_BETWEEN_FILES, reached, start, place->discarded_time};
    b->file = *place;
    b->file_epoch = start.epoch;
}

/* Where a hole's own time is unknown, only a later transaction can show that a time is past it. */
static bool start_is_past(const bound *start, const hole *h, const cf_transaction *next)
{
    if (!start->is_time)
        return !bound_is_passed(start, h->to, 0);
    return h->time ? h->time <= start->time : next && next->time - 1 <= start->time;
}

static bool end_is_past(const bound *end, const hole *h, const cf_transaction *next)
{
    if (!end->is_time)
        return comes_before(h->to, (epoch_lsn){end->epoch, end->lsn});
    return h->time ? h->time < end->time : next && next->time <= end->time;
}

static bool with_what_is_left(const bounds *b, const hole *h, const cf_transaction *next, cf_error *error)
{
    if (next)
        return with_detail(error, "What is left comes after %s, and begins with the transaction at %s.",
                           label_point(b, h->to, h->time).text,
                           label_point(b, here(b, next->end_lsn), next->time).text);
    return with_detail(error, "All transactions up to %s are gone, and none has come since.",
                       label_point(b, h->to, h->time).text);
}

static bool fail_hole(const bounds *b, const hole *h, const cf_transaction *next, cf_error *error)
{
    cf_label to = bounds_label(b, h->to);
    bool unsure = b->start.is_time && !h->time;

    if (h->cause == HOLE_BETWEEN_FILES) {
        fail(error, CF_ERROR_REFUSED, "there is a gap: this file goes on from %s, but %s is at %s", to.text, holder(b),
             bounds_label(b, h->from).text);
        with_hint(error, "Give the files that come between.");
        return with_facts(error, CF_REASON_GAP, to.text, "");
    }
    if (h->cause == HOLE_DISCARDED && h->from.lsn > 0)
        fail(error, CF_ERROR_REFUSED, "there is a gap: %s is at %s, and what came next was pruned", holder(b),
             bounds_label(b, h->from).text);
    else
        fail(error, CF_ERROR_REFUSED, "the start %s in history that was %s", unsure ? "may lie" : "lies",
             h->cause == HOLE_LOST ? "lost" : "pruned");
    with_what_is_left(b, h, next, error);
    return with_facts(error, CF_REASON_GAP, to.text, "");
}

static bool fail_end_in_hole(const bounds *b, const hole *h, const cf_transaction *next, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the end %s in history that was pruned",
         b->end.is_time && !h->time ? "may lie" : "lies");
    with_what_is_left(b, h, next, error);
    return with_facts(error, CF_REASON_END_TOO_EARLY,
                      bounds_label(b, next ? here(b, next->end_lsn) : (epoch_lsn){h->to.epoch, h->to.lsn + 1}).text,
                      "");
}

bool bounds_check_hole(bounds *b, const cf_transaction *next, cf_error *error)
{
    const hole *h = &b->hole;
    bool by_time = b->start.given ? b->start.is_time && !b->past_start : b->end.is_time && h->from.lsn == 0;

    if (h->cause == NO_HOLE || (b->end.given && has_reached(b, &b->end)) ||
        (by_time && !h->time && next && next->time == 0))
        return true;
    if (b->start.given ? b->past_start || !start_is_past(&b->start, h, next) : h->from.lsn > 0)
        return fail_hole(b, h, next, error);
    if (!b->start.given && b->end.given && !end_is_past(&b->end, h, next))
        return fail_end_in_hole(b, h, next, error);
    b->hole = (hole){0};
    return true;
}

/* The last position that is known to come before all that a snapshot or a net effect stands for. */
static epoch_lsn beginning_of(const bounds *b, const cf_transaction *t)
{
    return t->flags & CF_SNAPSHOT ? (epoch_lsn){0} : here(b, b->file.is_base ? b->file.start_lsn : t->commit_lsn);
}

/* The time of its first transaction is not kept, so any earlier time may be inside. */
static bool is_inside(const bounds *b, const bound *limit, const cf_transaction *t)
{
    bool is_before = !limit->is_time && !comes_before(beginning_of(b, t), (epoch_lsn){limit->epoch, limit->lsn});
    bool wants_earlier_tables = limit == &b->end && (t->flags & CF_SNAPSHOT);

    return limit->given && bound_is_passed(limit, here(b, t->end_lsn), t->time) &&
           (!is_before || wants_earlier_tables) && !has_reached(b, limit);
}

static bool fail_inside(const bounds *b, const char *what, const cf_transaction *t, cf_error *error)
{
    const position *last = &b->continuity->last;

    if (transaction_is_reseed(t) && !(t->flags & CF_UNORDERED) && last->end_lsn > 0) {
        fail(error, CF_ERROR_REFUSED, "%s lies in the gap before a reseed", what);
        return with_detail(error, "What happened between %s and %s was lost.",
                           label_point(b, position_end(*last), last->time).text,
                           label_point(b, here(b, t->end_lsn), t->time).text);
    }
    if (t->flags & CF_UNORDERED)
        fail(error, CF_ERROR_REFUSED, "%s lies in history that was %s", what, b->file.is_base ? "pruned" : "compacted");
    else
        fail(error, CF_ERROR_REFUSED, "%s lies before the snapshot that the input begins with", what);
    return with_detail(error, "The input has only %s %s, and each transaction after that.",
                       t->flags & CF_SNAPSHOT ? "the tables as of" : "the net effect of the changes up to",
                       label_point(b, here(b, t->end_lsn), t->time).text);
}

static bool check_summed_up(bounds *b, const cf_transaction *t, cf_error *error)
{
    continuity *c = b->continuity;
    cf_label end = bounds_label(b, here(b, t->end_lsn));

    if (is_inside(b, &b->end, t)) {
        fail_inside(b, "the end", t, error);
        return with_facts(error, CF_REASON_END_TOO_EARLY, end.text, "");
    }
    if (!b->past_start && !bound_is_passed(&b->start, here(b, t->end_lsn), t->time)) {
        c->lenient |= b->file.is_base; /* it is passed over, so it need not go on from the last transaction */
        return true;
    }

    /* A target catches up from whole tables, but a reader of changes would miss some. */
    bool overlaps = continuity_is_behind(c, t->commit_lsn) || (c->is_consumer && c->resumed);
    if (b->file.is_base && (overlaps || (b->overtaken && !c->resumed))) {
        fail_inside(b,
                    c->is_consumer ? "the consumer's position"
                    : c->resumed   ? "the target's position"
                                   : "the next transaction to read",
                    t, error);
        return with_facts(error, CF_REASON_GAP, end.text, "");
    }
    if ((t->flags & CF_UNORDERED) && !b->past_start && is_inside(b, &b->start, t)) {
        fail_inside(b, "the start", t, error);
        return with_facts(error, CF_REASON_START_IN_NET, end.text, bounds_label(b, beginning_of(b, t)).text);
    }
    return true;
}

bool bounds_check(bounds *b, const cf_transaction *t, cf_error *error)
{
    const continuity *c = b->continuity;
    bool summed_up = (t->flags & (CF_SNAPSHOT | CF_UNORDERED)) && continuity_is_new(c, t->end_lsn);
    bool lacks_reseed = c->last.end_lsn > 0 && c->source.epoch > c->last.epoch && !(t->flags & CF_SNAPSHOT);

    if (lacks_reseed && b->hole.cause == NO_HOLE && b->file.start_lsn == 0)
        b->hole = (hole){HOLE_BETWEEN_FILES, position_end(c->last), here(b, t->commit_lsn), 0};
    return (!summed_up || check_summed_up(b, t, error)) && bounds_check_hole(b, t, error);
}

bool bounds_admit(bounds *b, const cf_transaction *t)
{
    const cf_selector *s = b->selector;

    /* A marked gap is handed out if it begins before the end. It has no time to hold against the start. */
    b->past_end |=
        b->end.given && bound_is_passed(&b->end, here(b, marks_gap(t) ? t->commit_lsn + 1 : t->end_lsn), t->time);
    b->past_start = b->past_start || bound_is_passed(&b->start, here(b, t->end_lsn), t->time);
    if (!b->past_start && b->start.is_time && marks_gap(t))
        b->hole = (hole){HOLE_LOST, here(b, t->commit_lsn), here(b, t->end_lsn), 0};
    return b->past_start && !b->past_end && selector_takes_xid(s, t->xid, t->xid) &&
           selector_takes_origin(s, t->origin);
}

bool bounds_admit_sample(const bounds *b, const cf_transaction *sample)
{
    const cf_selector *s = b->selector;
    bool follows_hole = b->hole.cause != NO_HOLE && b->hole.from.lsn > 0 && b->past_start;

    return !follows_hole &&
           (b->past_start || bound_is_passed(&b->start, here(b, sample->end_lsn + 1), sample->time + 1)) &&
           !(b->end.given && bound_is_passed(&b->end, here(b, sample->end_lsn), sample->time)) &&
           selector_takes_samples(s) && selector_takes_origin(s, NULL);
}
