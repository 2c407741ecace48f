/* The times at which a spool is flushed, synced and sealed. */
#include "spool/schedule.h"

#include "base/clock.h"
#include "spool/hold.h"
#include "spool/writer_state.h"

enum {
    FLUSH_MILLISECONDS = 10, /* how long a transaction may stay unseen by followers */
    CATCH_UP_SILENCE_MILLISECONDS = 50,
    SYNC_MILLISECONDS = 1000,
    IDLE_SYNC_MILLISECONDS = 3000, /* when only the position or the time has moved */
    IDLE_WAIT_MILLISECONDS = 200,
};

bool spool_seal_is_due(const spool_writer *w)
{
    return w->fd >= 0 && (spool_open_file_size(w) >= w->settings.seal_bytes ||
                          clock_milliseconds() - w->opened_at >= (int64_t)w->settings.seal_seconds * 1000);
}

static bool is_awaited(spool_writer *w, int64_t now)
{
    if (now - w->looked_for_hold_at < FLUSH_MILLISECONDS || w->received_lsn <= w->control.complete_lsn)
        return false;
    w->looked_for_hold_at = now;
    return hold_lies_in(w->lock, w->control.complete_lsn + 1, w->received_lsn + 1);
}

bool spool_run_schedule(spool_writer *w, spool_demand demand, bool *synced, cf_error *error)
{
    int64_t now = clock_milliseconds();
    bool unflushed = encoder_holds_changes(&w->sealer.encoder);
    bool unsynced = unflushed || (w->fd >= 0 && w->whole_size > w->control.durable_size);

    *synced = demand.seal || demand.sync || is_awaited(w, now) ||
              now - w->synced_at >= (unsynced ? SYNC_MILLISECONDS : IDLE_SYNC_MILLISECONDS);
    if (*synced) {
        w->synced_at = w->flushed_at = now;
        return demand.seal ? spool_seal(w, error) : spool_sync(w, error);
    }

    /* While catching up, large frames matter more than prompt ones. */
    if (!unflushed || (demand.catching_up ? now - demand.heard_at < CATCH_UP_SILENCE_MILLISECONDS
                                          : now - w->flushed_at < FLUSH_MILLISECONDS))
        return true;
    w->flushed_at = now;
    return spool_flush(w, error);
}

int spool_wait_milliseconds(const spool_writer *w)
{
    return encoder_holds_changes(&w->sealer.encoder) ? FLUSH_MILLISECONDS / 2 : IDLE_WAIT_MILLISECONDS;
}
