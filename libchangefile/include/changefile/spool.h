/* Spools: directories of numbered batch files. cf_reader_add_path reads one. */
#ifndef CHANGEFILE_SPOOL_H
#define CHANGEFILE_SPOOL_H

#include <changefile/change.h>

typedef struct cf_spool_status {
    cf_source source; /* without its selection */
    char slot[64];
    bool writer_running;
    bool ready;            /* its slot exists, and its snapshot, if any, is complete */
    cf_lsn complete_lsn;   /* every transaction that ends at or before this is on disk */
    cf_time complete_time; /* the source's time when that was so */
    uint64_t first_batch;  /* 0 if there is no sealed file */
    uint64_t last_batch;
    uint64_t bytes;
} cf_spool_status;

CF_API bool cf_spool_inspect(const char *directory, cf_spool_status *status, cf_error *error);

#endif
