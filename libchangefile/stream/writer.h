/* What the library's own users of cf_writer may also do. */
#ifndef STREAM_WRITER_H
#define STREAM_WRITER_H

#include "stream/sealed.h"

#include <changefile/writer.h>

/* Refuses now what cf_writer_create would refuse later. */
bool output_check(const cf_output *output, cf_error *error);

/* The file takes `place` in a spool, if that is not NULL, and has the permissions `mode`. */
cf_writer *writer_create(const cf_output *output, const cf_source *source, const batch *place, mode_t mode,
                         cf_error *error);

/* Without the checks that changes from outside need. */
bool writer_write(cf_writer *writer, const cf_change *change, cf_error *error);

/* After cf_writer_finish. */
const sealer *writer_result(const cf_writer *writer);

#endif
