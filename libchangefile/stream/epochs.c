/* Walks through the files from the newest. If that is in epoch 0, it is the only one that is looked at. */
#include "stream/epochs.h"

#include "base/file.h"

#include <errno.h>

/* The newest epochs that began at or before an LSN, and that also came as far as it. */
typedef struct holders {
    bool has_begun;
    bool has_reached;
    uint32_t begun;
    uint32_t reached;
} holders;

cf_lsn file_beginning(const sealed_ends *ends)
{
    return ends->place.start_lsn || !ends->footer ? ends->place.start_lsn
           : ends->footer->snapshot               ? ends->footer->first_end_lsn
                                                  : ends->footer->first_commit_lsn;
}

/* CF_DONE for a file that tells nothing. A trouble that may be gone when the file's turn comes is a failure now. */
static cf_step read_ends(sealed_ends *ends, input *in, bool has_epochs, cf_error *error)
{
    cf_error trouble = {0};
    bool was_closed = in->by_path && in->fd < 0;
    bool is_open = in->seekable && input_open(in, &trouble);
    bool is_gone = in->seekable && !is_open && errno == ENOENT;
    bool found = is_open && sealed_read_start(ends, in, &trouble);

    if (found && (has_epochs || ends->source.epoch > 0) && !in->live)
        sealed_read_footer(ends, in, &trouble);
    if (was_closed)
        file_close(&in->fd);
    if (trouble.code != CF_ERROR_TEMPORARY || is_gone)
        return found ? CF_MORE : CF_DONE;
    *error = trouble;
    return CF_FAILED;
}

static void note_file(holders *h, const bound *limit, const sealed_ends *ends, cf_lsn reach)
{
    if (limit->lsn < file_beginning(ends))
        return;
    if (!h->has_begun)
        *h = (holders){.has_begun = true, .begun = ends->source.epoch};
    if (!h->has_reached && limit->lsn <= reach) {
        h->has_reached = true;
        h->reached = ends->source.epoch;
    }
}

static bool is_bare(const bound *limit)
{
    return limit->given && !limit->is_time && !limit->has_epoch && limit->lsn > 0;
}

static void settle(bound *limit, const holders *h, bool prefers_reached, uint32_t oldest)
{
    if (is_bare(limit))
        limit->epoch = prefers_reached && h->has_reached ? h->reached : h->has_begun ? h->begun : oldest;
}

bool epochs_settle(bounds *b, input *const *inputs, size_t count, position complete, cf_error *error)
{
    sealed_ends ends = {0};
    holders start = {0};
    holders end = {0};
    uint32_t epoch = UINT32_MAX;
    cf_lsn reach = 0;
    cf_step step = CF_DONE;

    for (size_t i = count; step != CF_FAILED && i-- > 0;) {
        if ((step = read_ends(&ends, inputs[i], b->newest_epoch > 0, error)) != CF_MORE)
            continue;
        if (epoch == UINT32_MAX)
            b->newest_epoch = ends.source.epoch;
        if (b->newest_epoch == 0 || !(is_bare(&b->start) || is_bare(&b->end)))
            break;
        if (ends.source.epoch != epoch) {
            epoch = ends.source.epoch;
            reach = complete.end_lsn && complete.epoch == epoch ? complete.end_lsn
                    : !ends.footer                              ? UINT64_MAX
                    : ends.footer->transactions                 ? ends.footer->last_end_lsn
                                                                : ends.place.start_lsn;
        }
        note_file(&start, &b->start, &ends, reach);
        note_file(&end, &b->end, &ends, reach);
    }
    sealed_ends_free(&ends);
    if (step == CF_FAILED || epoch == UINT32_MAX)
        return step != CF_FAILED;

    /* A start that only an earlier epoch has come to would otherwise pass over all that followed it. */
    settle(&b->start, &start, true, epoch);
    settle(&b->end, &end, b->start.given && !b->start.is_time && b->start.epoch < b->newest_epoch, epoch);
    return true;
}
