/* Ranges and counts of changes, and verification. */
#ifndef CHANGEFILE_SUMMARY_H
#define CHANGEFILE_SUMMARY_H

#include <changefile/reader.h>

typedef struct cf_table_counts {
    const cf_table *table;
    uint64_t inserts;
    uint64_t updates;
    uint64_t deletes;
    uint64_t rows; /* of snapshots and rewrites */
    uint64_t truncates;
    uint64_t bytes; /* of values, before compression: the length of each, or 8 for a number */
    bool stale;     /* it has become so, and still is at the end; only format 2 tells */
    bool healed;    /* or any earlier staleness has ended: by a later snapshot, a drop, or leaving the selection */
} cf_table_counts;

/* Start with all zeros, and call cf_summary_clear when done, also after a failure. */
typedef struct cf_summary {
    cf_source source; /* of the first transaction */
    uint64_t transactions;
    uint64_t messages;
    uint64_t gaps;        /* without those of reseeds */
    uint64_t resnapshots; /* the same */
    uint64_t reseeds;
    uint64_t objects;     /* CF_OBJECT */
    bool snapshot;        /* it begins with one */
    cf_transaction first; /* its LSNs only */
    cf_transaction last;  /* without its origin and actor */
    uint32_t last_epoch;
    const char *last_selection;
    cf_time earliest_time;
    cf_time latest_time;
    uint32_t least_xid;
    uint32_t greatest_xid;
    cf_table_counts *tables; /* a table that was renamed has an entry for each name */
    size_t table_count;
    struct cf_summary_index *index;
} cf_summary;

CF_API bool cf_summary_add(cf_summary *summary, const cf_change *change, cf_error *error);
CF_API void cf_summary_clear(cf_summary *summary);

/* Sums up the rest of the input. Of a sealed file that is selected whole, it reads only the footer. */
CF_API bool cf_summarize(cf_reader *reader, cf_summary *summary, cf_error *error);

/* The same, but checks every frame and decodes every selected value and object. */
CF_API bool cf_verify(cf_reader *reader, cf_summary *summary, cf_error *error);

#endif
