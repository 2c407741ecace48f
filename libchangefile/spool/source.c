/* Whether a source and its slot can go on with a spool. */
#include "spool/writer.h"
#include "spool/writer_state.h"

bool spool_check_source(const spool_writer *w, const cf_source *source, cf_error *error)
{
    const cf_source *own = &w->control.source;

    if (!source_same_database(own, source)) {
        fail(error, CF_ERROR_REFUSED, "spool \"%s\" belongs to another source", w->directory);
        with_detail(error,
                    "It holds database \"%s\" (OID %u) of system %llu, and this is \"%s\" (OID %u) of system %llu.",
                    own->database, own->database_oid, (unsigned long long)own->system_identifier, source->database,
                    source->database_oid, (unsigned long long)source->system_identifier);
        return with_hint(error, "Check the connection, or give this source a directory of its own.");
    }
    if (strcmp(own->selection, source->selection) == 0)
        return true;
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" has another selection", w->directory);
    with_detail(error, "It holds %s, and this asks for %s.", *own->selection ? own->selection : "everything",
                *source->selection ? source->selection : "everything");
    return with_hint(error, "Give the same selection or none, or start a new spool in another directory.");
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
        return with_reason(error, CF_REASON_MAYBE_A_COPY);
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
