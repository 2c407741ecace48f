/* The source's catalog as of the last snapshot, which a spool from pgoutput keeps in a change file of its own. */
#ifndef CAPTURE_BASELINE_H
#define CAPTURE_BASELINE_H

#include "capture/fingerprints.h"
#include "spool/writer.h"

#include <changefile/writer.h>

/* Zeros are an empty one. */
typedef struct baseline {
    map tables; /* OID to cf_table, of those that are selected */
    fingerprints prints;
    cf_lsn lsn;
} baseline;

bool baseline_read(baseline *b, const char *directory, cf_error *error);
void baseline_free(baseline *b);

/* The next one. Zeros, with `prints` taken under its snapshot. */
typedef struct baseline_draft {
    fingerprints prints;
    cf_writer *file;
    cf_source source;
    cf_transaction transaction;
} baseline_draft;

bool baseline_begin(baseline_draft *d, const char *directory, const cf_source *source, cf_lsn lsn, cf_error *error);
/* Each selected table's CF_SCHEMA, and then each CF_OBJECT. */
bool baseline_write(baseline_draft *d, const cf_change *change, cf_error *error);
/* Before the snapshot is committed. */
bool baseline_finish(baseline_draft *d, cf_error *error);
void baseline_close(baseline_draft *d);

/* Puts these fingerprints in place of the stored ones. */
bool baseline_amend(const char *directory, const fingerprints *prints, cf_error *error);

/* Lets a finished draft count if the spool has its snapshot, and otherwise removes it. */
bool baseline_settle(spool_writer *spool, const char *directory, cf_error *error);

#endif
