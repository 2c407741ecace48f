#include "stream/reader_state.h"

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

static const char *holder(const cf_reader *r)
{
    return r->continuity.resumed ? "the target" : "the input before it";
}

/* Whether all that lies beyond the last transaction lies beyond the bound too. */
static bool has_reached(const cf_reader *r, const bound *b)
{
    const position *last = &r->continuity.last;

    return last->end_lsn > 0 && bound_is_passed(b, last->end_lsn + 1, last->time);
}

void bounds_enter_file(cf_reader *r, const batch *place)
{
    bounds *b = &r->bounds;
    cf_lsn reached = r->continuity.last.end_lsn;

    b->overtaken = place->is_base && b->file.number > 0 && b->file.spool_id == place->spool_id;
    if (b->overtaken && reached == 0)
        reached = b->hole.from ? b->hole.from : b->file.start_lsn;
    if (place->start_lsn > reached && (reached > 0 || place->discarded) && place->start_lsn > b->hole.to &&
        (place->discarded || !r->takes_damaged))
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

static bool fail_hole(const cf_reader *r, const hole *h, const cf_transaction *next, cf_error *error)
{
    cf_label to = cf_lsn_label(h->to);
    bool unsure = r->selector->start.is_time && !h->time;

    if (h->cause == HOLE_BETWEEN_FILES) {
        fail(error, CF_ERROR_REFUSED, "there is a gap: this file goes on from %s, but %s is at %s", to.text, holder(r),
             cf_lsn_label(h->from).text);
        with_hint(error, "Give the files that come between.");
        return with_facts(error, CF_REASON_GAP, to.text, "");
    }
    if (h->cause == HOLE_DISCARDED && h->from > 0)
        fail(error, CF_ERROR_REFUSED, "there is a gap: %s is at %s, and what came next was pruned", holder(r),
             cf_lsn_label(h->from).text);
    else
        fail(error, CF_ERROR_REFUSED, "the start %s in history that was %s", unsure ? "may lie" : "lies",
             h->cause == HOLE_LOST ? "lost" : "pruned");
    with_what_is_left(h, next, error);
    return with_facts(error, CF_REASON_GAP, to.text, "");
}

static bool fail_end_in_hole(const cf_reader *r, const hole *h, const cf_transaction *next, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the end %s in history that was pruned",
         r->selector->end.is_time && !h->time ? "may lie" : "lies");
    with_what_is_left(h, next, error);
    return with_facts(error, CF_REASON_END_TOO_EARLY, cf_lsn_label(next ? next->end_lsn : h->to + 1).text, "");
}

/* `next` is NULL at the end of the input. */
static bool check_hole(cf_reader *r, const cf_transaction *next, cf_error *error)
{
    const cf_selector *s = r->selector;
    const hole *h = &r->bounds.hole;
    bool by_time = s->start.given ? s->start.is_time && !r->past_start : s->end.is_time && h->from == 0;

    if (h->cause == NO_HOLE || (s->end.given && has_reached(r, &s->end)) ||
        (by_time && !h->time && next && next->time == 0))
        return true;
    if (s->start.given ? r->past_start || !start_is_past(&s->start, h, next) : h->from > 0)
        return fail_hole(r, h, next, error);
    if (!s->start.given && s->end.given && !end_is_past(&s->end, h, next))
        return fail_end_in_hole(r, h, next, error);
    r->bounds.hole = (hole){0};
    return true;
}

/* The last position that is known to come before all that a snapshot or a net effect stands for. */
static cf_lsn beginning_of(const cf_reader *r, const cf_transaction *t)
{
    return t->flags & CF_SNAPSHOT ? 0 : r->bounds.file.is_base ? r->bounds.file.start_lsn : t->commit_lsn;
}

/* The time of its first transaction is not kept, so any earlier time may be inside. */
static bool is_inside(const cf_reader *r, const bound *b, const cf_transaction *t)
{
    bool is_before = !b->is_time && b->lsn <= beginning_of(r, t);
    bool wants_earlier_tables = b == &r->selector->end && (t->flags & CF_SNAPSHOT);

    return b->given && bound_is_passed(b, t->end_lsn, t->time) && (!is_before || wants_earlier_tables) &&
           !has_reached(r, b);
}

static bool fail_inside(const cf_reader *r, const char *what, const cf_transaction *t, cf_error *error)
{
    if (t->flags & CF_UNORDERED)
        fail(error, CF_ERROR_REFUSED, "%s lies in history that was %s", what,
             r->bounds.file.is_base ? "pruned" : "compacted");
    else
        fail(error, CF_ERROR_REFUSED, "%s lies before the snapshot that the input begins with", what);
    return with_detail(error, "The input has only %s %s, and each transaction after that.",
                       t->flags & CF_SNAPSHOT ? "the tables as of" : "the net effect of the changes up to",
                       label_point(t->end_lsn, t->time).text);
}

static bool check_summed_up(cf_reader *r, const cf_transaction *t, cf_error *error)
{
    const cf_selector *s = r->selector;
    const bounds *b = &r->bounds;
    continuity *c = &r->continuity;
    cf_label end = cf_lsn_label(t->end_lsn);

    if (is_inside(r, &s->end, t)) {
        fail_inside(r, "the end", t, error);
        return with_facts(error, CF_REASON_END_TOO_EARLY, end.text, "");
    }
    if (!r->past_start && !bound_is_passed(&s->start, t->end_lsn, t->time)) {
        c->lenient |= b->file.is_base; /* it is passed over, so it need not go on from the last transaction */
        return true;
    }

    /* A target catches up from whole tables, but a reader of changes would miss some. */
    bool overlaps = c->last.end_lsn > t->commit_lsn;
    if (b->file.is_base && (overlaps || (b->overtaken && !c->resumed))) {
        fail_inside(r, c->resumed ? "the target's position" : "the next transaction to read", t, error);
        return with_facts(error, CF_REASON_GAP, end.text, "");
    }
    if ((t->flags & CF_UNORDERED) && !r->past_start && is_inside(r, &s->start, t)) {
        fail_inside(r, "the start", t, error);
        return with_facts(error, CF_REASON_START_IN_NET, end.text, cf_lsn_label(beginning_of(r, t)).text);
    }
    return true;
}

bool bounds_check(cf_reader *r, const cf_transaction *t, cf_error *error)
{
    bool summed_up = (t->flags & (CF_SNAPSHOT | CF_UNORDERED)) && t->end_lsn > r->continuity.last.end_lsn;

    return (!summed_up || check_summed_up(r, t, error)) && check_hole(r, t, error);
}

void bounds_advance(cf_reader *r, const cf_transaction *t)
{
    const cf_selector *s = r->selector;

    /* A marked gap is handed out if it begins before the end. It has no time to hold against the start. */
    r->past_end |= s->end.given && bound_is_passed(&s->end, marks_gap(t) ? t->commit_lsn + 1 : t->end_lsn, t->time);
    r->past_start = r->past_start || bound_is_passed(&s->start, t->end_lsn, t->time);
    if (!r->past_start && s->start.is_time && marks_gap(t))
        r->bounds.hole = (hole){HOLE_LOST, t->commit_lsn, t->end_lsn, 0};
}

bool bounds_finish(cf_reader *r, cf_error *error)
{
    /* More may come from a pipe that is only silent. */
    return reader_is_stalled(r) || check_hole(r, NULL, error);
}
