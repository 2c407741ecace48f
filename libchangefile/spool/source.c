/* Whether a source and its slot can go on with a spool. */
#include "spool/selection.h"
#include "spool/writer_state.h"

#include <stdio.h>

bool spool_check_source(const spool_writer *w, const cf_source *source, cf_error *error)
{
    const cf_source *own = &w->control.source;

    if (!source_is_now(own, source)) {
        bool may_be_restored =
            strcmp(own->database, source->database) == 0 && strcmp(own->encoding, source->encoding) == 0;

        fail(error, CF_ERROR_REFUSED, "spool \"%s\" belongs to another source", w->directory);
        with_detail(error,
                    "It holds database \"%s\" (OID %u) of system %llu, and this is \"%s\" (OID %u) of system %llu.",
                    own->database, source_present_oid(own), (unsigned long long)source_present_system(own),
                    source->database, source->database_oid, (unsigned long long)source->system_identifier);
        with_hint(error, "Check the connection, or give this source a directory of its own.");
        return with_reason(error, may_be_restored ? CF_REASON_OTHER_SOURCE : CF_REASON_NONE);
    }
    return true;
}

bool spool_check_selection(const spool_writer *w, const char *selection, cf_error *error)
{
    const char *own = spool_wanted_selection(&w->control);

    if (strcmp(own, selection) == 0)
        return true;
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" has another selection", w->directory);
    with_detail(error, "It holds %s, and this asks for %s.", *own ? own : "everything",
                *selection ? selection : "everything");
    with_hint(error, "Give the same selection, or none.");
    return with_reason(error, CF_REASON_OTHER_SELECTION);
}

static bool fail_restored(const spool_writer *w, cf_error *error)
{
    return fail(error, CF_ERROR_REFUSED, "the source was restored to an earlier point than spool \"%s\" has reached",
                w->directory);
}

bool spool_check_slot(const spool_writer *w, bool exists, const char *invalidation, cf_lsn confirmed, cf_lsn wal_end,
                      cf_error *error)
{
    const control *c = &w->control;

    if (wal_end < w->last.end_lsn) {
        fail_restored(w, error);
        with_detail(error, "Its WAL ends at %s, and the spool's last transaction at %s.", cf_lsn_label(wal_end).text,
                    cf_lsn_label(w->last.end_lsn).text);
    } else if (!exists) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" of spool \"%s\" no longer exists", c->slot,
             w->directory);
    } else if (invalidation) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" was invalidated: %s", c->slot, invalidation);
    } else if (confirmed > c->complete_lsn) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" is ahead of spool \"%s\"", c->slot, w->directory);
        with_detail(error,
                    "The slot is at %s and the spool at %s. Something else has read from the slot, or the "
                    "spool has lost its newest files.",
                    cf_lsn_label(confirmed).text, cf_lsn_label(c->complete_lsn).text);
        char other[64];

        snprintf(other, sizeof other, "%.50s_%u", c->slot, c->source.epoch + 2);
        return with_facts(error, CF_REASON_SLOT_IS_AHEAD, other, "");
    } else {
        return true;
    }
    return with_reason(error, CF_REASON_SPOOL_IS_OVER);
}

bool spool_change_timeline(spool_writer *w, uint32_t timeline, cf_lsn switch_lsn, cf_error *error)
{
    control *c = &w->control;

    if (switch_lsn < w->last.end_lsn) {
        fail_restored(w, error);
        with_detail(error,
                    "Its timeline %u does not hold the spool's last transaction, which ends at %s on timeline %u.",
                    timeline, cf_lsn_label(w->last.end_lsn).text, c->source.timeline);
        return with_reason(error, CF_REASON_SPOOL_IS_OVER);
    }
    c->source.timeline = timeline;
    c->complete_lsn = switch_lsn < c->complete_lsn ? switch_lsn : c->complete_lsn;
    return spool_save_control(w, error);
}
