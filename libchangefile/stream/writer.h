/* What the library's own users of cf_writer may also do. */
#ifndef STREAM_WRITER_H
#define STREAM_WRITER_H

#include "base/file.h"
#include "stream/sealed.h"

#include <changefile/writer.h>

/* A writer that has failed stays failed: what it wrote may be incomplete, and a second fsync would not say so. */
typedef struct first_failure {
    bool happened;
    cf_error error;
} first_failure;

/* False, with the first error again, if there was one. */
static inline bool has_not_failed(const first_failure *first, cf_error *error)
{
    if (first->happened)
        *error = first->error;
    return !first->happened;
}

/* Returns `done`. */
static inline bool keep_failure(first_failure *first, bool done, const cf_error *error)
{
    if (!done && !first->happened)
        *first = (first_failure){true, *error};
    return done;
}

/* Refuses now what cf_writer_create would refuse later. */
bool output_check(const cf_output *output, cf_error *error);

/* The file takes `place` in a spool, if that is not NULL. */
cf_writer *writer_create(const cf_output *output, const cf_source *source, const batch *place,
                         const file_access *access, cf_error *error);

/* Without the checks that changes from outside need. */
bool writer_write(cf_writer *writer, const cf_change *change, cf_error *error);
bool writer_splice(cf_writer *writer, const spliced_rows *rows, cf_error *error);

/* After cf_writer_finish. */
const sealer *writer_result(const cf_writer *writer);

#endif
