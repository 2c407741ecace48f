/* What capture and the worker share in taking a snapshot. The queries run under it, with an empty search path. */
#ifndef SPOOL_SNAPSHOT_H
#define SPOOL_SNAPSHOT_H

#include "spool/control.h"

/* OID, quoted name and estimated rows of every logged table, parents before their partitions. */
#define SNAPSHOT_TABLES_SQL                                                                                            \
    "SELECT c.oid, format('%I.%I', nspname, relname), greatest(reltuples, 0)::int8"                                    \
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"                                                     \
    " WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND relrewrite = 0 AND c.oid >= 16384"                      \
    " ORDER BY CASE WHEN relkind = 'r' THEN 1000 WHEN relispartition"                                                  \
    "  THEN (SELECT count(*) FROM pg_partition_ancestors(c.oid)) ELSE 0 END, c.oid"

/*
 * The name of a table among $1 that is no longer what the snapshot shows. DDL can slip in between the snapshot and
 * the lock, and the table would then read as empty, or another be read in its place, with no error. The catalogs here
 * are the snapshot's, and the functions see the present.
 */
#define SNAPSHOT_CHANGED_SQL                                                                                           \
    "SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"             \
    " WHERE c.oid = ANY ($1::oid[]) AND CASE"                                                                          \
    "  WHEN to_regclass(format('%I.%I', nspname, relname))::oid IS DISTINCT FROM c.oid THEN true"                      \
    "  WHEN relfilenode <> coalesce(pg_relation_filenode(c.oid), 0) THEN true"                                         \
    "  ELSE EXISTS (SELECT FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped"             \
    "   AND a.xmax <> 0 AND attname::text IS DISTINCT FROM"                                                            \
    "   (pg_identify_object_as_address('pg_class'::regclass, c.oid, attnum)).object_names[3]) END LIMIT 1"

/* Makes attempts until one is not spoiled by DDL, which it says in `*changed`, or until there have been too many. */
typedef bool (*snapshot_attempt)(void *context, bool *changed, cf_error *error);
bool snapshot_retry(snapshot_attempt attempt, void *context, cf_error *error);
bool snapshot_may_retry(int attempts, cf_error *error); /* for one who makes them in a loop of their own */

/* Whether an attempt failed in a way that DDL since its snapshot explains. */
bool snapshot_met_ddl(const cf_error *error);

/* The same, or whether a query of the catalogs has met something that the server cannot print. */
bool snapshot_may_ask_on(const cf_error *error);

/* For what is in a table, so that a selection can get past it. */
bool snapshot_fail_table(const cf_table *table, const char *why, const char *sqlstate, cf_error *error);

/* The one that holds the snapshot, at the spool's start. */
cf_transaction snapshot_transaction(const control *c);

#endif
