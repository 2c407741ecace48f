/* The definitions of the tables that have been met, and what makes them out of date. */
#ifndef PLUGIN_TABLE_CACHE_H
#define PLUGIN_TABLE_CACHE_H

#include "exclusions.h"
#include "row_maker.h"

typedef struct table_entry {
    const cf_table *table; /* NULL if it is not selected */
    bool left_out;         /* by its name, although it is a logged table */
    bool entered;          /* the selection, which has yet to be said */
    bool outdated;
    bool introduced; /* this definition has been sent */
    bool has_own_types;
    uint64 names_seen; /* the cache's counts when it was built */
    uint64 types_seen;
    MemoryContext memory;
    const row_plan *plan; /* NULL until a row needs it */
    char *flaw;           /* what its definition lacks, in UTF-8; or NULL */
    int flawed_default;   /* the number of the column, if that is only its added value; or 0 */
    cf_lsn stale_in;      /* the end of the last transaction that made it stale */
} table_entry;

typedef struct table_cache table_cache;

/* It lives as long as the current memory context. */
table_cache *table_cache_create(cf_selector *selector, exclusions *excluded, int format);

/* For invalidation callbacks, so they only mark. An OID of 0 means all relations. */
void table_cache_relation_changed(table_cache *cache, Oid oid);
void table_cache_catalog_changed(table_cache *cache, int syscache);

table_entry *table_cache_find_fresh(const table_cache *cache, Oid oid); /* NULL if there is none, or it is outdated */
table_entry *table_cache_entry(table_cache *cache, Oid oid);            /* an empty one if there was none */
void table_cache_forget(table_cache *cache, Oid oid);

/* The entry's table becomes the selected part of the one described, which may be NULL. */
void table_cache_rebuild(table_cache *cache, table_entry *entry, description *d);

/* Makes the entry's plan, for tuples of this layout. */
void table_cache_plan(const table_cache *cache, table_entry *entry, row_maker *maker, TupleDesc layout);

/* These give tables that live as long as the current memory context. The first has only the selected columns. */
const cf_table *table_selected(cf_selector *selector, int format, description *d, bool former, const cf_table *present);
const cf_table *table_kept(const cf_table *table);

/* Of the flaws in the columns that `table` has, the one that matters most; or NULL. `*text` tells of it. */
const column_flaw *table_worst_flaw(const cf_table *table, const description *d, const char **text);

#endif
