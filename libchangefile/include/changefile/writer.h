/* Writes a sealed change file: packed across transactions, compressed, with a footer. */
#ifndef CHANGEFILE_WRITER_H
#define CHANGEFILE_WRITER_H

#include <changefile/change.h>

typedef struct cf_writer cf_writer;

/* Where a file goes: to `path`, or if that is NULL to `write`, whose context must outlive the writer. */
typedef struct cf_output {
    const char *path; /* it appears, whole, at cf_writer_finish, and not at all otherwise */
    bool overwrite;   /* without this, an existing file is an error */
    cf_write_fn write;
    void *context;
} cf_output;

CF_API cf_writer *cf_writer_create(const cf_output *output, const cf_source *source, cf_error *error);

/* Takes CF_BEGIN, changes and CF_COMMIT as a reader hands them out. It describes tables by itself as needed. */
CF_API bool cf_writer_write(cf_writer *writer, const cf_change *change, cf_error *error);

/* Completes the file and makes it durable. The last transaction must be committed. */
CF_API bool cf_writer_finish(cf_writer *writer, cf_error *error);
CF_API void cf_writer_close(cf_writer *writer);

#endif
