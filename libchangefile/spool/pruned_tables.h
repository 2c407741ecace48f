/* The tables whose rows a prune has left out of the base. The writer's ledger does not know of them. */
#ifndef SPOOL_PRUNED_TABLES_H
#define SPOOL_PRUNED_TABLES_H

#include "base/map.h"
#include "spool/directory.h"

#define PRUNED_TABLE_REASON "a prune has left out its rows"

/* Adds those that no later file has copied or dropped to `stale`, which maps OIDs to cf_stale_table. */
bool pruned_tables_add(const char *directory, const listing *files, map *stale, cf_error *error);

#endif
