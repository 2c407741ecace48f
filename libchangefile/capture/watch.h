/* Looks at the source's catalog, since pgoutput says nothing of DDL. */
#ifndef CAPTURE_WATCH_H
#define CAPTURE_WATCH_H

#include "capture/baseline.h"
#include "capture/source.h"

/* Zeros, with `source` set. */
typedef struct catalog_watch {
    capture_source *source;
    baseline known;
    map doubtful;    /* OID to cf_table: those of the baseline that a look has found changed */
    bool has_doubts; /* also about tables that the baseline lacks */
    visibility seen; /* by the last look, which speaks only for those transactions */
    outcome_cache outcomes;
    catalog_digest digest;
    int64_t rests_until;
} catalog_watch;

/* Reads the baseline, and takes a first look. */
bool watch_open(catalog_watch *w, cf_error *error);
void watch_close(catalog_watch *w);

/* Looks take about a tenth of the time at most. */
bool watch_has_rested(const catalog_watch *w);
bool watch_look(catalog_watch *w, cf_error *error);

/* Of a subtransaction of one that the last look has seen. */
bool watch_find_outcome(catalog_watch *w, uint32_t xid, outcome *found, cf_error *error);

#endif
