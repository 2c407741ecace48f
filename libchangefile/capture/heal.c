/* The tables are locked only once the stream is at the snapshot, since decoding may wait behind DDL that waits for us.
 */
#include "capture/heal.h"

#include "capture/baseline.h"
#include "capture/publication.h"
#include "capture/slot.h"
#include "capture/snapshot.h"
#include "capture/standby_wait.h"
#include "spool/snapshot.h"

bool heal_check_format(capture_source *source, const char *slot, cf_error *error)
{
    source->server.identity.format = source->newest_format;
    if (source->newest_format >= 2 && !source->type->try_format(source, slot, error))
        return false;
    if (source->server.identity.format >= 2)
        return true;
    fail(error, CF_ERROR_REFUSED, "a later snapshot needs format 2, and the source sends only format 1");
    return with_hint(error, source->newest_format >= 2 ? "Install the newer plugin on the source."
                                                       : "Take capture out of synchronous_standby_names.");
}

static bool limit_waiting(const healing *h, session *s, cf_error *error)
{
    buffer_printf(&s->sql, "SET lock_timeout = '%ds'", h->has_patience ? 0 : healer_patience_seconds(&h->healer));
    return session_run_buffer(s, error);
}

static bool publish_tables(const healing *h, session *sql, cf_error *error)
{
    return !h->source->publication || publication_update(h->source, sql, false, error);
}

static bool open_snapshot(healing *h, snapshot_slot *slot, cf_error *error)
{
    const char *publication = h->source->publication;

    return h->side.server.on_standby && !h->has_patience
               ? standby_open_snapshot(&h->side, publication, healer_patience_seconds(&h->healer), slot, error)
               : snapshot_open(&h->side, publication, slot, error);
}

static bool hold_snapshot(healing *h, cf_error *error)
{
    capture_source *side = &h->side;
    snapshot_slot slot;

    *side = (capture_source){.type = h->source->type,
                             .server.address = h->source->server.address,
                             .newest_format = h->source->newest_format,
                             .observer = h->source->observer};
    if (!server_connect(&side->server, error) || !slot_check_room(side, 1, error) ||
        !limit_waiting(h, &side->server.sql, error) || !limit_waiting(h, &side->server.replication, error) ||
        !publish_tables(h, &side->server.sql, error) || !open_snapshot(h, &slot, error) ||
        !heal_check_format(side, slot.name, error))
        return false;
    if (!source_is_now(&spool_control(h->healer.spool)->source, &side->server.identity) ||
        side->server.identity.timeline != h->source->server.identity.timeline)
        return fail(error, CF_ERROR_TEMPORARY, "the connection has reached another server than the stream");
    session_close(&side->server.replication);
    h->lsn = slot.lsn;
    h->time = slot.time;
    return true;
}

void heal_abandon(healing *h)
{
    server_disconnect(&h->side.server);
    h->lsn = 0;
}

static bool end_round(healing *h, bool went_well, cf_error *error)
{
    cf_error cause = went_well ? (cf_error){0} : *error;

    heal_abandon(h);
    return healer_close(&h->healer, went_well ? NULL : &cause, error);
}

bool heal_prepare(healing *h, bool has_patience, cf_error *error)
{
    h->has_patience = has_patience;
    h->attempts = 1;
    healer_open(&h->healer);
    return hold_snapshot(h, error) || end_round(h, false, error);
}

static bool copy(healing *h, capture_source *from, const cf_source *present, bool *changed, cf_error *error)
{
    healer *shared = &h->healer;
    snapshot_job job = {.source = from,
                        .main = h->source,
                        .spool = shared->spool,
                        .healer = shared,
                        .trust = h->trust,
                        .jobs = h->jobs};
    bool done = healer_begin(shared, h->lsn, h->time, present, error) && snapshot_copy(&job, changed, error);

    healer_cancel(shared);
    return done && baseline_settle(shared->spool, shared->directory, error);
}

bool heal_finish(healing *h, cf_error *error)
{
    bool changed = false;

    if (healer_has_work(&h->healer) && !copy(h, &h->side, NULL, &changed, error))
        return end_round(h, false, error);
    if (!changed)
        return end_round(h, true, error);
    heal_abandon(h);
    return (snapshot_may_retry(h->attempts++, error) && hold_snapshot(h, error)) || end_round(h, false, error);
}

static bool try_reseed(void *context, bool *changed, cf_error *error)
{
    healing *h = context;
    capture_source *source = h->source;
    snapshot_slot slot;

    if (!publish_tables(h, &source->server.sql, error) || !snapshot_open(source, source->publication, &slot, error) ||
        !heal_check_format(source, slot.name, error))
        return false;
    h->lsn = slot.lsn;
    h->time = slot.time;
    return copy(h, source, &source->server.identity, changed, error) && snapshot_close(source, &slot, !*changed, error);
}

bool heal_reseed(healing *h, cf_error *error)
{
    healer_open(&h->healer);

    bool done = slot_check_room(h->source, 2, error) && snapshot_retry(try_reseed, h, error);

    h->lsn = 0;
    h->healer.request_id = 0;
    return done && healer_close(&h->healer, NULL, error);
}
