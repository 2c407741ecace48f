/* Keeps transactions in one line of history: drops repeats, and finds forks, and files missing or out of order. */
#ifndef STREAM_CONTINUITY_H
#define STREAM_CONTINUITY_H

#include "codec/message.h"
#include "stream/position.h"

typedef struct continuity {
    position last; /* end_lsn is 0 before the first */
    bool resumed;  /* `last` came from a target */
    bool behind;   /* the input is at a place before `last`, and so must come to it */
    bool lenient;  /* the selection changed, or the start lies further on, so it need not */
    position repeat;

    bool is_consumer;    /* what it resumes is no target */
    sample_mark earlier; /* the samples that the consumer has had */

    cf_source source;
    buffer selection;
    size_t input;
    bool new_stretch;
    buffer stretches; /* of stretch */

    batch batch; /* of the last file */
    bool batch_is_whole;
    uint64_t batch_checksum;
    uint64_t samples_met;  /* in this reading of the file */
    uint64_t samples_read; /* in any: a batch is read again when it has been sealed */
} continuity;

/* An LSN of the file that is being read. */
static inline epoch_lsn continuity_here(const continuity *c, cf_lsn lsn)
{
    return (epoch_lsn){c->source.epoch, lsn};
}

/* Whether such an LSN lies after the last transaction. */
static inline bool continuity_is_new(const continuity *c, cf_lsn lsn)
{
    return comes_before(position_end(c->last), continuity_here(c, lsn));
}

static inline bool continuity_is_behind(const continuity *c, cf_lsn lsn)
{
    return comes_before(continuity_here(c, lsn), position_end(c->last));
}

/* Takes all up to this position as repeats. */
bool continuity_resume(continuity *c, const cf_source *source, position last, cf_error *error);

/* At each start frame, and at each end frame. */
bool continuity_start(continuity *c, const cf_source *source, const batch *place, size_t input, cf_error *error);
void continuity_end(continuity *c, uint64_t checksum);

/* CF_MORE for a new transaction, CF_DONE for a repeat. */
cf_step continuity_check(continuity *c, const cf_transaction *t, cf_error *error);
bool continuity_commit(continuity *c, const cf_transaction *t, cf_error *error);

/* In place of those two, for a CF_SAMPLE: false for one that lies before `last`, or that was read before. */
bool continuity_take_sample(continuity *c, const cf_transaction *sample);

/* At the end of the input. */
bool continuity_finish(const continuity *c, cf_error *error);
void continuity_free(continuity *c);

#endif
