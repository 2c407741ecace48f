/* Opening a spool, writing transactions to it, and flushing, syncing and sealing them. */
#include "spool/writer.h"

#include "base/clock.h"
#include "spool/access.h"
#include "spool/recovery.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    DEFAULT_SEAL_BYTES = 64 * 1024 * 1024,
    DEFAULT_SEAL_SECONDS = 600,

    /* A file of many small frames, as a trickle of transactions leaves, is packed anew when it is sealed. */
    FEWEST_FRAMES_TO_REPACK = 16,
    SMALL_FRAME = 16 * 1024,
};

static bool is_sound(const spool_writer *w, cf_error *error)
{
    return has_not_failed(&w->failure, error);
}

static bool stays_sound(spool_writer *w, bool done, const cf_error *error)
{
    return keep_failure(&w->failure, done, error);
}

static bool write_frame(void *context, span bytes, bool closing, cf_error *error)
{
    spool_writer *w = context;

    if (!file_write(w->fd, bytes.data, bytes.size, w->open_path.text, error))
        return false;
    if (closing)
        w->whole_size = w->sealer.encoder.frames.offset;
    return true;
}

static bool make_directory(const spool_writer *w, cf_error *error)
{
    mode_t mode = w->settings.group_access ? S_IRWXU | S_IRGRP | S_IXGRP : S_IRWXU;

    if (mkdir(w->directory, mode) == 0)
        return (chmod(w->directory, mode) == 0 || fail_errno(error, "could not create \"%s\"", w->directory)) &&
               file_sync_parent(w->directory, error);
    return errno == EEXIST || fail_errno(error, "could not create directory \"%s\"", w->directory);
}

static bool take_over(spool_writer *w, cf_error *error)
{
    const spool_settings *settings = &w->settings;

    if (!make_directory(w, error) || !access_find(w->directory, &w->access, error))
        return false;
    w->access.mode |= settings->group_access ? S_IRGRP : 0;
    return access_check(w->directory, &w->access, error) &&
           (w->lock = spool_lock(w->directory, ROLE_WRITER, &w->access, &settings->observer, error)) >= 0 &&
           control_read(w->directory, &w->control, error) && spool_recover(w, error) &&
           (!settings->group_access || access_open_to_group(w->directory, &w->access, &settings->observer, error));
}

spool_writer *spool_open(const char *directory, const spool_settings *settings, cf_error *error)
{
    spool_writer *w = allocate(sizeof *w, error);

    if (!w)
        return NULL;
    w->fd = w->lock = -1;
    w->settings = *settings;
    w->settings.seal_bytes = settings->seal_bytes ? settings->seal_bytes : DEFAULT_SEAL_BYTES;
    w->settings.seal_seconds = settings->seal_seconds ? settings->seal_seconds : DEFAULT_SEAL_SECONDS;
    sealer_init(&w->sealer, write_frame, w);
    w->sealer.encoder.frames.helper = settings->helper;
    if ((size_t)snprintf(w->directory, sizeof w->directory, "%s", directory) >= sizeof w->directory)
        fail(error, CF_ERROR_USAGE, "the name of the spool's directory is too long");
    else if (take_over(w, error))
        return w;
    spool_close(w);
    return NULL;
}

void spool_close(spool_writer *w)
{
    if (!w)
        return;
    file_close(&w->fd);
    spool_cancel_snapshot(w);
    file_close(&w->lock);
    sealer_free(&w->sealer);
    continuity_free(&w->order);
    control_free(&w->control);
    free(w);
}

const control *spool_control(const spool_writer *w)
{
    return &w->control;
}

spool_progress spool_reached(const spool_writer *w)
{
    cf_lsn complete = w->control.complete_lsn;

    return (spool_progress){w->last.end_lsn, w->received_lsn, complete < w->received_lsn ? complete : w->received_lsn};
}

bool spool_in_transaction(const spool_writer *w)
{
    return w->sealer.encoder.in_transaction || w->repeating;
}

static const encoder *present_encoder(const spool_writer *w)
{
    return &(w->snapshot ? writer_result(w->snapshot) : &w->sealer)->encoder;
}

uint64_t spool_open_file_size(const spool_writer *w)
{
    return present_encoder(w)->frames.offset;
}

static bool create(spool_writer *w, const cf_source *source, const char *slot, bool snapshot,
                   const cf_plugin_option *options, size_t option_count, cf_error *error)
{
    control fresh = {.exists = true,
                     .source = *source,
                     .snapshot = snapshot,
                     .option_count = option_count,
                     .worker_role = w->control.worker_role,
                     .worker_wanted = w->control.worker_wanted,
                     .has_command = w->control.has_command};

    /* The arguments may point into the control that this replaces. */
    fresh.source.selection = arena_string(&fresh.memory, source->selection);
    fresh.slot = arena_string(&fresh.memory, slot);
    fresh.options = arena_zeroed(&fresh.memory, option_count, sizeof *options);
    for (size_t i = 0; fresh.options && i < option_count; i++)
        fresh.options[i] = (cf_plugin_option){arena_string(&fresh.memory, options[i].name),
                                              arena_string(&fresh.memory, options[i].value)};
    control_free(&w->control);
    w->control = fresh;
    w->last = (position){0};
    w->sealed_checksum = w->sample_digest = 0;
    w->repeating = false;
    file_close(&w->fd);
    encoder_discard(&w->sealer.encoder);
    if (fresh.memory.failed)
        return fail_memory(error);
    if (getrandom(&w->control.spool_id, sizeof w->control.spool_id, 0) < 0)
        return fail_errno(error, "could not get random bytes");
    return spool_save_control(w, error) && spool_sweep(w->directory, NULL, 0, error) &&
           file_sync_parent(spool_file(w->directory, CONTROL_FILE).text, error);
}

bool spool_create(spool_writer *w, const cf_source *source, const char *slot, bool snapshot,
                  const cf_plugin_option *options, size_t option_count, cf_error *error)
{
    return is_sound(w, error) && stays_sound(w, create(w, source, slot, snapshot, options, option_count, error), error);
}

bool spool_set_start(spool_writer *w, cf_lsn start_lsn, cf_time time, cf_error *error)
{
    if (!is_sound(w, error))
        return false;
    w->received_lsn = w->control.complete_lsn = w->control.start_lsn = start_lsn;
    w->received_time = w->control.complete_time = time;
    w->last = (position){.end_lsn = w->control.snapshot ? 0 : start_lsn};
    return spool_save_control(w, error);
}

bool spool_make_ready(spool_writer *w, cf_error *error)
{
    if (!spool_seal(w, error))
        return false;
    w->control.ready = true;
    return spool_save_control(w, error);
}

bool spool_was_begun_with(const spool_writer *w, cf_lsn confirmed)
{
    const control *c = &w->control;

    return c->exists && (!c->snapshot || (c->sealed_number == 1 && confirmed == c->start_lsn));
}

bool spool_resume(spool_writer *w, cf_lsn confirmed, cf_error *error)
{
    if (!is_sound(w, error))
        return false;
    continuity_free(&w->order);
    w->order = (continuity){0};
    w->received_lsn = confirmed;
    w->synced_at = clock_milliseconds();
    if (!stays_sound(w, continuity_resume(&w->order, &w->control.source, w->last, error), error))
        return false;

    /* A source that was restored from a copy has its slot, but not the spool's last transaction. */
    w->order.behind = confirmed < w->last.end_lsn && w->last.end_lsn > w->control.start_lsn && w->last.time != 0;

    /* No slot repeats a snapshot, nor need it repeat what another selection took. */
    w->order.lenient = (w->last.xid == 0 && w->last.time != 0) || w->last.end_lsn <= w->control.selection_changed_lsn;
    w->awaits_witness = w->order.lenient && confirmed < w->control.witness_lsn &&
                        w->control.witness_lsn > w->control.selection_changed_lsn;
    return true;
}

void spool_expect_last_again(spool_writer *w)
{
    w->order.behind = true;
}

void spool_set_server_version(spool_writer *w, uint32_t version)
{
    w->control.source.server_version = version;
}

bool spool_set_format(spool_writer *w, int format, cf_error *error)
{
    if (format == w->control.source.format)
        return true;
    if (!spool_seal(w, error))
        return false;
    w->control.source.format = format;
    return spool_save_control(w, error);
}

static bool fail_restored(const spool_writer *w, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED,
         "the source lacks the last transaction of spool \"%s\": it was restored to an earlier point", w->directory);
    if (w->awaits_witness)
        with_detail(error, "That is the one that ends at %s.", cf_lsn_label(w->control.witness_lsn).text);
    else
        with_detail(error, "That is transaction %u, which ends at %s.", w->last.xid,
                    cf_lsn_label(w->last.end_lsn).text);
    return with_reason(error, CF_REASON_SPOOL_IS_OVER);
}

static bool open_file(spool_writer *w, cf_error *error)
{
    batch place = {.spool_id = w->control.spool_id,
                   .number = w->control.sealed_number + 1,
                   .previous_checksum = w->sealed_checksum,
                   .start_lsn = w->last.end_lsn};

    w->open_path = batch_file(w->directory, place.number, BATCH_OPEN);
    w->opened_at = clock_milliseconds();
    w->whole_size = 0;
    return (w->fd = file_create_as(w->open_path.text, &w->access, error)) >= 0 &&
           sealer_start(&w->sealer, &w->control.source, &place, error);
}

static bool begin(spool_writer *w, const cf_transaction *t, cf_error *error)
{
    cf_step news = w->control.ready && !(t->flags & CF_SAMPLE) ? continuity_check(&w->order, t, error) : CF_MORE;

    w->repeating = news == CF_DONE;
    w->awaits_witness &= t->end_lsn != w->control.witness_lsn || t->time != w->control.witness_time;
    if (news == CF_FAILED || (w->awaits_witness && !(t->flags & CF_SAMPLE) && t->end_lsn >= w->control.witness_lsn))
        return fail_restored(w, error);
    return w->repeating || w->fd >= 0 || stays_sound(w, open_file(w, error), error);
}

static bool commit(spool_writer *w, const cf_transaction *t, cf_error *error)
{
    if (t->flags & CF_SAMPLE)
        return true;
    w->received_lsn = t->end_lsn;
    if (w->repeating) {
        w->repeating = false;
        return true;
    }
    w->received_time = t->time > w->received_time ? t->time : w->received_time;
    w->last = (position){t->end_lsn, t->xid, t->time, w->control.source.timeline, w->control.source.epoch};
    return stays_sound(w, continuity_commit(&w->order, t, error), error) &&
           (w->sealer.encoder.frames.offset < w->settings.seal_bytes || spool_seal(w, error));
}

bool spool_write(spool_writer *w, const cf_change *change, cf_error *error)
{
    if (w->snapshot)
        return spool_write_snapshot(w, change, error);
    if (!is_sound(w, error) || (change->op == CF_BEGIN && !begin(w, change->transaction, error)))
        return false;
    if (!w->repeating &&
        !stays_sound(w, sealer_write(&w->sealer, change, error) && ledger_meet(&w->control.ledger, change, error),
                     error))
        return false;
    return change->op != CF_COMMIT || commit(w, change->transaction, error);
}

uint32_t spool_table_version(const spool_writer *w, const cf_table *table)
{
    return encoder_next_version(present_encoder(w), table);
}

bool spool_splice(spool_writer *w, const spliced_rows *rows, cf_error *error)
{
    if (w->snapshot)
        return writer_splice(w->snapshot, rows, error);
    return is_sound(w, error) && stays_sound(w, sealer_splice(&w->sealer, rows, error), error);
}

bool spool_place_sample(const spool_writer *w, cf_transaction *sample)
{
    *sample = (cf_transaction){
        .flags = CF_SAMPLE, .commit_lsn = w->last.end_lsn, .end_lsn = w->last.end_lsn, .time = w->last.time};
    return w->control.source.format >= 2 && !w->order.behind;
}

void spool_note_sampled(spool_writer *w, uint64_t digest)
{
    w->sample_digest = digest;
}

bool spool_advance(spool_writer *w, cf_lsn lsn, cf_time time, cf_error *error)
{
    if (!is_sound(w, error))
        return false;
    if ((w->order.behind && lsn >= w->last.end_lsn && !w->order.lenient) ||
        (w->awaits_witness && lsn >= w->control.witness_lsn))
        return fail_restored(w, error);
    w->order.behind &= lsn < w->last.end_lsn;
    w->received_lsn = lsn > w->received_lsn ? lsn : w->received_lsn;
    w->received_time = time > w->received_time ? time : w->received_time;
    return true;
}

bool spool_flush(spool_writer *w, cf_error *error)
{
    return is_sound(w, error) && (w->fd < 0 || stays_sound(w, encoder_flush(&w->sealer.encoder, error), error));
}

static bool record_progress(spool_writer *w, cf_error *error)
{
    control *c = &w->control;
    cf_lsn recorded = c->complete_lsn;

    c->complete_lsn = w->received_lsn > c->complete_lsn ? w->received_lsn : c->complete_lsn;
    c->sample_digest = w->sample_digest;
    c->complete_time = w->received_time > c->complete_time ? w->received_time : c->complete_time;
    if (spool_save_control(w, error))
        return true;
    c->complete_lsn = recorded; /* it is what callers confirm */
    return false;
}

bool spool_sync(spool_writer *w, cf_error *error)
{
    control *c = &w->control;

    if (!spool_flush(w, error))
        return false;

    bool grown = w->fd >= 0 && w->whole_size > c->durable_size;
    if (grown && (!file_sync(w->fd, w->open_path.text, error) ||
                  (c->durable_size == 0 && !file_sync_parent(w->open_path.text, error))))
        return stays_sound(w, false, error);
    c->durable_size = grown ? w->whole_size : c->durable_size;
    return (!grown && w->received_lsn <= c->complete_lsn && w->received_time <= c->complete_time) ||
           record_progress(w, error);
}

static bool seal(spool_writer *w, cf_error *error)
{
    const frame_writer *frames = &w->sealer.encoder.frames;

    if (w->fd < 0)
        return spool_sync(w, error);
    if (!spool_flush(w, error))
        return false;
    if (frames->sequence >= FEWEST_FRAMES_TO_REPACK && frames->offset / frames->sequence < SMALL_FRAME &&
        w->sealer.summary.transactions + w->sealer.samples + 1 >= frames->sequence)
        return spool_repack(w, error) && record_progress(w, error);
    if (!sealer_finish(&w->sealer, error) || !file_sync(w->fd, w->open_path.text, error) ||
        !file_rename(w->open_path.text, batch_file(w->directory, w->control.sealed_number + 1, BATCH_SEALED).text,
                     error))
        return false;
    file_close(&w->fd);
    spool_note_sealed(w, &w->sealer);
    return record_progress(w, error);
}

bool spool_seal(spool_writer *w, cf_error *error)
{
    return is_sound(w, error) && stays_sound(w, seal(w, error), error);
}

bool spool_begin_snapshot(spool_writer *w, const cf_source *source, cf_error *error)
{
    return spool_seal(w, error) && spool_open_snapshot(w, source, error);
}

bool spool_abandon(spool_writer *w, cf_error *error)
{
    if (!is_sound(w, error))
        return false;
    w->repeating = false;
    if (!w->sealer.encoder.in_transaction)
        return spool_seal(w, error);
    encoder_discard(&w->sealer.encoder);
    file_close(&w->fd);
    return stays_sound(w, spool_recover(w, error), error);
}

bool spool_record_worker(spool_writer *w, uint32_t role, bool wanted, cf_error *error)
{
    w->control.worker_role = role;
    w->control.worker_wanted = wanted;
    return !w->control.exists || spool_save_control(w, error);
}

/* It may come inside a transaction, when the ledger in memory can be ahead of what a crash would leave. */
static bool save_command(spool_writer *w, cf_error *error)
{
    control saved = {0};
    bool done = control_read(w->directory, &saved, error);
    control mixed = w->control;

    mixed.ledger = saved.ledger;
    done = done && control_write(w->directory, &mixed, &w->access, error);
    control_free(&saved);
    return done;
}

bool spool_record_command(spool_writer *w, bool in_use, uint64_t handed_number, int status, cf_error *error)
{
    control *c = &w->control;

    if (status != 0 && status == c->command_status)
        return true;
    c->has_command = in_use;
    c->handed_number = handed_number;
    c->command_failing_since = status == 0 ? 0 : c->command_status ? c->command_failing_since : cf_time_now();
    c->command_status = status;
    return !c->exists || (is_sound(w, error) && stays_sound(w, save_command(w, error), error));
}
