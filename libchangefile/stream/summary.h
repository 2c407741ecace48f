/* Summaries to and from footers. */
#ifndef STREAM_SUMMARY_H
#define STREAM_SUMMARY_H

#include "codec/encoder.h"

#include <changefile/summary.h>

/* Like cf_summary_add, but with an entry for each version that the encoder has made of a table. */
bool summary_add_encoded(cf_summary *summary, const cf_change *change, const encoder *e, cf_error *error);
bool summary_pack_footer(const cf_summary *summary, cf_lsn sampled_lsn, buffer *out, cf_error *error);

/* Adds all that the footer counts. */
bool summary_add_footer(cf_summary *summary, const cf_source *source, const Chg__Footer *footer, cf_error *error);

typedef struct row_tally {
    uint64_t rows;
    uint64_t bytes; /* by row_size */
} row_tally;

/* For rows that follow the table's REPLACE. */
bool summary_add_rows(cf_summary *summary, const cf_table *table, row_tally tally, const encoder *e, cf_error *error);

#endif
