/* What a snapshot does besides for a spool from pgoutput: it finds what DDL has changed, and is the next baseline. */
#ifndef CAPTURE_SNAPSHOT_BASELINE_H
#define CAPTURE_SNAPSHOT_BASELINE_H

#include "capture/baseline.h"
#include "capture/publication.h"
#include "capture/snapshot.h"

/* Zeros, with `source` set. */
typedef struct snapshot_baseline {
    const capture_source *source;
    baseline last;
    baseline_draft next;
    unpublished unpublished;
    map hidden_listings;   /* the OIDs of the partitions for which the publication may have had a row filter */
    PGresult *oldest_slot; /* if there are any */
} snapshot_baseline;

bool snapshot_baseline_begin(snapshot_baseline *b, const snapshot_job *job, const cf_source *identity, cf_lsn lsn,
                             cf_error *error);

/* Before the healer judges the table. */
bool snapshot_baseline_doubt(const snapshot_baseline *b, healer *h, uint32_t oid, bool is_selected, cf_error *error);

/* Before the tables, which are of cf_table *, are checked. */
bool snapshot_baseline_find_listings(snapshot_baseline *b, session *sql, const buffer *tables, cf_error *error);

/* `tables` is of cf_table *. It sets `*changed` if one of them is too new for the publication. */
bool snapshot_baseline_describe(snapshot_baseline *b, const buffer *tables, bool *changed, cf_error *error);

/* False, with why, if the table's changes will not come. Zeros pass every table. */
bool snapshot_baseline_check(const snapshot_baseline *b, const cf_table *table, cf_error *error);
void snapshot_baseline_free(snapshot_baseline *b);

#endif
