/* Which epoch a bare LSN means: the newest that can hold it. */
#ifndef STREAM_EPOCHS_H
#define STREAM_EPOCHS_H

#include "stream/bounds.h"
#include "stream/sealed.h"

/* Where a file's stretch of history begins. It needs the footer only if the start frame does not say. */
cf_lsn file_beginning(const sealed_ends *ends);

/*
 * Gives the bounds their epochs, from the inputs that can be read out of turn. `complete` is what a spool's control
 * file says, or zeros. What is damaged or gone is passed over, and fails when its turn comes.
 */
bool epochs_settle(bounds *b, input *const *inputs, size_t count, position complete, cf_error *error);

#endif
