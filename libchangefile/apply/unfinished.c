/* It is finished by reading it again, and passing over the parts that are done. */
#include "apply/unfinished.h"

static bool fail_unfinished(const unfinished_window *u, const char *cause, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "an earlier run with several jobs has applied a part of the changes up to %s, and %s",
         cf_position_label(u->epoch, u->end).text, cause);
    return with_hint(error, "Apply that run's input, up to that point or beyond.");
}

bool unfinished_begin(unfinished_window *u, const cf_change *begin, cf_error *error)
{
    const cf_transaction *t = begin->transaction;
    bool spans_end = u->read_up_to < u->end && t->end_lsn > u->end && begin->source->epoch == u->epoch;

    if (spans_end && (t->flags & (CF_UNORDERED | CF_SNAPSHOT)) == CF_UNORDERED)
        return fail_unfinished(u, "this input has merged those with later ones", error);
    u->read_up_to = t->end_lsn;
    return true;
}

bool unfinished_holds(const unfinished_window *u, const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    return t->end_lsn > u->start && t->end_lsn <= u->end && change->source->epoch == u->epoch &&
           !(t->flags & (CF_SNAPSHOT | CF_RESNAPSHOT));
}

bool unfinished_check_skip(const unfinished_window *u, const cf_change *begin, cf_error *error)
{
    if (!unfinished_holds(u, begin))
        return true;
    fail_unfinished(u, "a transaction among those cannot be skipped", error);
    return with_hint(error, "Apply without skipping transaction %u.", begin->transaction->xid);
}

bool unfinished_check_backfill(const unfinished_window *u, cf_error *error)
{
    if (!u->end)
        return true;
    fail_unfinished(u, "no table can be taken back in before the rest is", error);
    return with_hint(error, "Apply up to that point or beyond, and then take the table back in.");
}

bool unfinished_has_done(unfinished_window *u, const cf_change *change, bool *is_done, cf_error *error)
{
    int part = unfinished_holds(u, change) ? split_part_of(&u->split, change) : -1;

    *is_done = part >= 0 && part < u->parts_done;
    return buffer_check(&u->split.key, error);
}

bool unfinished_check_gone(const unfinished_window *u, cf_error *error)
{
    return !u->end || fail_unfinished(u, "this one ends before that", error);
}

void unfinished_free(unfinished_window *u)
{
    split_free(&u->split);
    *u = (unfinished_window){0};
}
