/* Holds each transaction, and each hole in the input, against the selector's start and end. */
#include "stream/bounds.h"

#include <stdio.h>

typedef struct point_label {
    char text[2 * sizeof(cf_label)];
} point_label;

static point_label label_point(cf_lsn lsn, cf_time time)
{
    point_label label;

    snprintf(label.text, sizeof label.text, time ? "%.20s (%s)" : "%.20s", cf_lsn_label(lsn).text,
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
    return b->continuity->resumed ? "the target" : "the input before it";
}

/* Whether all that lies beyond the last transaction lies beyond the bound too. */
static bool has_reached(const bounds *b, const bound *limit)
{
    const position *last = &b->continuity->last;

    return last->end_lsn > 0 && bound_is_passed(limit, last->end_lsn + 1, last->time);
}

void bounds_enter_file(bounds *b, const batch *place, bool takes_damaged)
{
    cf_lsn reached = b->continuity->last.end_lsn;

    b->overtaken = place->is_base && b->file.number > 0 && b->file.spool_id == place->spool_id;
    if (b->overtaken && reached == 0)
        reached = b->hole.from ? b->hole.from : b->file.start_lsn;
    if (place->start_lsn > reached && (reached > 0 || place->discarded) && place->start_lsn > b->hole.to &&
        (place->discarded || !takes_damaged))
        b->hole = (hole){place->discarded ? HOLE_DISCARDED : HOLE_BETWEEN_FILES, reached, place->start_lsn,
                         place->discarded_time};
    b->file = *place;
}

/* Where a hole's own time is unknown, only a later transaction can show that a time is past it. */
static bool start_is_past(const bound *start, const hole *h, const cf_transaction *next)
{
    if (!start->is_time)
        return start->lsn >= h->to;
    return h->time ? h->time <= start->time : next && next->time - 1 <= start->time;
}

static bool end_is_past(const bound *end, const hole *h, const cf_transaction *next)
{
    if (!end->is_time)
        return end->lsn > h->to;
    return h->time ? h->time < end->time : next && next->time <= end->time;
}

static bool with_what_is_left(const hole *h, const cf_transaction *next, cf_error *error)
{
    if (next)
        return with_detail(error, "What is left comes after %s, and begins with the transaction at %s.",
                           label_point(h->to, h->time).text, label_point(next->end_lsn, next->time).text);
    return with_detail(error, "All transactions up to %s are gone, and none has come since.",
                       label_point(h->to, h->time).text);
}

static bool fail_hole(const bounds *b, const hole *h, const cf_transaction *next, cf_error *error)
{
    cf_label to = cf_lsn_label(h->to);
    bool unsure = b->selector->start.is_time && !h->time;

    if (h->cause == HOLE_BETWEEN_FILES) {
        fail(error, CF_ERROR_REFUSED, "there is a gap: this file goes on from %s, but %s is at %s", to.text, holder(b),
             cf_lsn_label(h->from).text);
        with_hint(error, "Give the files that come between.");
        return with_facts(error, CF_REASON_GAP, to.text, "");
    }
    if (h->cause == HOLE_DISCARDED && h->from > 0)
        fail(error, CF_ERROR_REFUSED, "there is a gap: %s is at %s, and what came next was pruned", holder(b),
             cf_lsn_label(h->from).text);
    else
        fail(error, CF_ERROR_REFUSED, "the start %s in history that was %s", unsure ? "may lie" : "lies",
             h->cause == HOLE_LOST ? "lost" : "pruned");
    with_what_is_left(h, next, error);
    return with_facts(error, CF_REASON_GAP, to.text, "");
}

static bool fail_end_in_hole(const bounds *b, const hole *h, const cf_transaction *next, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the end %s in history that was pruned",
         b->selector->end.is_time && !h->time ? "may lie" : "lies");
    with_what_is_left(h, next, error);
    return with_facts(error, CF_REASON_END_TOO_EARLY, cf_lsn_label(next ? next->end_lsn : h->to + 1).text, "");
}

bool bounds_check_hole(bounds *b, const cf_transaction *next, cf_error *error)
{
    const cf_selector *s = b->selector;
    const hole *h = &b->hole;
    bool by_time = s->start.given ? s->start.is_time && !b->past_start : s->end.is_time && h->from == 0;

    if (h->cause == NO_HOLE || (s->end.given && has_reached(b, &s->end)) ||
        (by_time && !h->time && next && next->time == 0))
        return true;
    if (s->start.given ? b->past_start || !start_is_past(&s->start, h, next) : h->from > 0)
        return fail_hole(b, h, next, error);
    if (!s->start.given && s->end.given && !end_is_past(&s->end, h, next))
        return fail_end_in_hole(b, h, next, error);
    b->hole = (hole){0};
    return true;
}

/* The last position that is known to come before all that a snapshot or a net effect stands for. */
static cf_lsn beginning_of(const bounds *b, const cf_transaction *t)
{
    return t->flags & CF_SNAPSHOT ? 0 : b->file.is_base ? b->file.start_lsn : t->commit_lsn;
}

/* The time of its first transaction is not kept, so any earlier time may be inside. */
static bool is_inside(const bounds *b, const bound *limit, const cf_transaction *t)
{
    bool is_before = !limit->is_time && limit->lsn <= beginning_of(b, t);
    bool wants_earlier_tables = limit == &b->selector->end && (t->flags & CF_SNAPSHOT);

    return limit->given && bound_is_passed(limit, t->end_lsn, t->time) && (!is_before || wants_earlier_tables) &&
           !has_reached(b, limit);
}

static bool fail_inside(const bounds *b, const char *what, const cf_transaction *t, cf_error *error)
{
    if (t->flags & CF_UNORDERED)
        fail(error, CF_ERROR_REFUSED, "%s lies in history that was %s", what, b->file.is_base ? "pruned" : "compacted");
    else
        fail(error, CF_ERROR_REFUSED, "%s lies before the snapshot that the input begins with", what);
    return with_detail(error, "The input has only %s %s, and each transaction after that.",
                       t->flags & CF_SNAPSHOT ? "the tables as of" : "the net effect of the changes up to",
                       label_point(t->end_lsn, t->time).text);
}

static bool check_summed_up(bounds *b, const cf_transaction *t, cf_error *error)
{
    const cf_selector *s = b->selector;
    continuity *c = b->continuity;
    cf_label end = cf_lsn_label(t->end_lsn);

    if (is_inside(b, &s->end, t)) {
        fail_inside(b, "the end", t, error);
        return with_facts(error, CF_REASON_END_TOO_EARLY, end.text, "");
    }
    if (!b->past_start && !bound_is_passed(&s->start, t->end_lsn, t->time)) {
        c->lenient |= b->file.is_base; /* it is passed over, so it need not go on from the last transaction */
        return true;
    }

    /* A target catches up from whole tables, but a reader of changes would miss some. */
    bool overlaps = c->last.end_lsn > t->commit_lsn;
    if (b->file.is_base && (overlaps || (b->overtaken && !c->resumed))) {
        fail_inside(b, c->resumed ? "the target's position" : "the next transaction to read", t, error);
        return with_facts(error, CF_REASON_GAP, end.text, "");
    }
    if ((t->flags & CF_UNORDERED) && !b->past_start && is_inside(b, &s->start, t)) {
        fail_inside(b, "the start", t, error);
        return with_facts(error, CF_REASON_START_IN_NET, end.text, cf_lsn_label(beginning_of(b, t)).text);
    }
    return true;
}

bool bounds_check(bounds *b, const cf_transaction *t, cf_error *error)
{
    bool summed_up = (t->flags & (CF_SNAPSHOT | CF_UNORDERED)) && t->end_lsn > b->continuity->last.end_lsn;

    return (!summed_up || check_summed_up(b, t, error)) && bounds_check_hole(b, t, error);
}

bool bounds_admit(bounds *b, const cf_transaction *t)
{
    const cf_selector *s = b->selector;

    /* A marked gap is handed out if it begins before the end. It has no time to hold against the start. */
    b->past_end |= s->end.given && bound_is_passed(&s->end, marks_gap(t) ? t->commit_lsn + 1 : t->end_lsn, t->time);
    b->past_start = b->past_start || bound_is_passed(&s->start, t->end_lsn, t->time);
    if (!b->past_start && s->start.is_time && marks_gap(t))
        b->hole = (hole){HOLE_LOST, t->commit_lsn, t->end_lsn, 0};
    return b->past_start && !b->past_end && selector_takes_xid(s, t->xid, t->xid) &&
           selector_takes_origin(s, t->origin);
}

bool bounds_admit_sample(const bounds *b, const cf_transaction *sample)
{
    const cf_selector *s = b->selector;
    bool follows_hole = b->hole.cause != NO_HOLE && b->hole.from > 0 && b->past_start;

    return !follows_hole && (b->past_start || bound_is_passed(&s->start, sample->end_lsn + 1, sample->time + 1)) &&
           !(s->end.given && bound_is_passed(&s->end, sample->end_lsn, sample->time)) && selector_takes_samples(s) &&
           selector_takes_origin(s, NULL);
}
