/* Reading the source's sequences through libpq. */
#ifndef CAPTURE_SAMPLING_H
#define CAPTURE_SAMPLING_H

#include "capture/source.h"

/* Fills in the sampler's readings. The session must be in no transaction, since that would keep each lock. */
bool sampling_read(session *sql, sampler *s, cf_error *error);

/* Takes a sample, unless it would belong after `end_lsn`, where that is not 0. */
bool sampling_take(capture_source *source, cf_lsn end_lsn, cf_error *error);

#endif
