/* The ways in which a new spool gets its slot: with a snapshot, bare, as a copy, or as it is. */
#include "capture/begin.h"

#include "capture/baseline.h"
#include "capture/publication.h"
#include "capture/slot.h"
#include "capture/snapshot.h"
#include "spool/snapshot.h"

typedef struct new_spool {
    capture_source *source;
    source_server *server;
    spool_writer *spool;
    const cf_capture_options *options;
    const char *older_slot; /* where it starts, if not now */
} new_spool;

static bool create_spool(new_spool *n, bool snapshot, cf_error *error)
{
    const capture_source *source = n->source;

    if (source->publication)
        n->server->identity.format = CF_FORMAT_VERSION;
    return spool_create(n->spool, &n->server->identity, source->slot, snapshot, n->options->plugin_options,
                        n->options->plugin_option_count, error) &&
           (!source->publication ||
            (spool_record_publication(n->spool, source->publication, source->owns_publication, error) &&
             publication_update(source, &n->server->sql, true, error)));
}

static bool try_baseline(void *context, bool *changed, cf_error *error)
{
    new_spool *n = context;
    snapshot_job job = {.source = n->source,
                        .spool = n->spool,
                        .main = n->source,
                        .is_only_baseline = true,
                        .older_slot = n->older_slot};

    return publication_update(n->source, &n->server->sql, true, error) &&
           session_run(&n->server->sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", error) &&
           snapshot_copy(&job, changed, error);
}

/* With pgoutput, the baseline comes before a new slot, so that a look finds all DDL since that starts. */
static bool create_without_snapshot(new_spool *n, const char *older_slot, cf_error *error)
{
    n->older_slot = older_slot;
    if (older_slot && n->source->owns_publication) {
        fail(error, CF_ERROR_REFUSED,
             "pgoutput can read from where replication slot \"%s\" stands only through a "
             "publication that was there by then",
             older_slot);
        return with_reason(error, CF_REASON_NEEDS_PUBLICATION);
    }
    return create_spool(n, false, error) && (!n->source->publication || snapshot_retry(try_baseline, n, error));
}

static bool try_snapshot(void *context, bool *changed, cf_error *error)
{
    new_spool *n = context;
    snapshot_job job = {.source = n->source,
                        .main = n->source,
                        .spool = n->spool,
                        .trust = n->options->trust,
                        .jobs = n->options->jobs};
    snapshot_slot slot;

    if (!create_spool(n, true, error) || !snapshot_open(n->source, n->source->publication, &slot, error) ||
        !spool_set_start(n->spool, slot.lsn, slot.time, error) ||
        !n->source->type->try_format(n->source, slot.name, error))
        return false;
    *changed = n->server->identity.format != spool_control(n->spool)->source.format;
    if (*changed)
        return session_run(&n->server->sql, "ROLLBACK", error);
    return selection_load(&n->source->selection, n->spool, n->server->identity.format, error) &&
           snapshot_copy(&job, changed, error) && (*changed || spool_seal(n->spool, error)) &&
           snapshot_close(n->source, &slot, !*changed, error);
}

static bool begin_from_slot(new_spool *n, const char *name, cf_error *error)
{
    slot_state from;

    if (!slot_read(&n->server->sql, name, &from, error))
        return false;
    if (!from.exists)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", name);
    if (!slot_check(name, &from, NULL, error))
        return false;
    if (from.invalidation[0])
        return fail(error, CF_ERROR_REFUSED, "cannot copy replication slot \"%s\", which was invalidated: %s", name,
                    from.invalidation);
    return slot_check_room(n->source, 1, error) && create_without_snapshot(n, name, error) &&
           slot_copy(n->source, name, error);
}

static bool begin_bare(new_spool *n, cf_error *error)
{
    PGresult *created = slot_check_room(n->source, 1, error) && create_without_snapshot(n, NULL, error)
                            ? slot_create(n->source, n->source->slot, false, error)
                            : NULL;

    PQclear(created);
    return created != NULL;
}

static bool was_made_for_spool(const new_spool *n, const slot_state *slot)
{
    const control *spool = spool_control(n->spool);

    return spool_was_begun_with(n->spool, slot->confirmed) && strcmp(spool->slot, n->source->slot) == 0 &&
           source_same_database(&spool->source, &n->server->identity) &&
           strcmp(spool->source.selection, n->server->identity.selection) == 0;
}

static bool await_slot(new_spool *n, slot_state *slot, cf_error *error)
{
    /* A killed run's server process may still be making it. */
    for (int attempt = 0; slot_read(&n->server->sql, n->source->slot, slot, error); attempt++)
        if (!slot->active || !spool_control(n->spool)->exists || attempt == 100 ||
            !observer_sleep(n->source->observer, 100))
            return true;
    return false;
}

static bool obtain_slot(new_spool *n, cf_error *error)
{
    const cf_capture_options *options = n->options;
    slot_state slot;

    if (!await_slot(n, &slot, error) ||
        (slot.exists && !slot_check(n->source->slot, &slot, n->source->type->plugin, error)))
        return false;
    if (slot.exists && was_made_for_spool(n, &slot))
        return true;
    if (slot.exists && options->create_slot) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" already exists, and \"%s\" is not its spool",
             n->source->slot, options->directory);
        return with_reason(error, CF_REASON_SLOT_EXISTS);
    }
    if (slot.exists)
        return create_without_snapshot(n, n->source->slot, error);
    if (!options->create_slot) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", n->source->slot);
        return with_reason(error, CF_REASON_NO_SLOT);
    }
    /* Without a snapshot, the stream shows the format. */
    n->server->identity.format = options->from_slot || options->no_snapshot ? 1 : n->source->newest_format;
    return options->from_slot     ? begin_from_slot(n, options->from_slot, error)
           : options->no_snapshot ? begin_bare(n, error)
                                  : slot_check_room(n->source, 2, error) && snapshot_retry(try_snapshot, n, error);
}

bool capture_begin(capture_source *source, spool_writer *spool, const cf_capture_options *options, cf_error *error)
{
    slot_state slot;
    cf_time now;

    if (!obtain_slot(&(new_spool){source, &source->server, spool, options, NULL}, error) ||
        !slot_read(&source->server.sql, source->slot, &slot, error) || !server_now(&source->server, &now, error))
        return false;
    if (slot.confirmed == 0)
        return fail(error, CF_ERROR_TEMPORARY, "replication slot \"%s\" is still being created", source->slot);

    /* An older slot has changes that are older than now. */
    bool is_new = options->create_slot && !options->from_slot;
    return (spool_control(spool)->snapshot || spool_set_start(spool, slot.confirmed, is_new ? now : 0, error)) &&
           (!source->publication || publication_warn_of_copies(source, error)) &&
           baseline_settle(spool, options->directory, error) && spool_make_ready(spool, error);
}
