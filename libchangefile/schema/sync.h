/*
 * The statements that make a target follow schema changes. Tables and columns are known by number on both sides, so
 * names may be swapped and reused. Apply runs the statements, or shows them as a hint; a script prints them.
 */
#ifndef SCHEMA_SYNC_H
#define SCHEMA_SYNC_H

#include "schema/tracked.h"

/* Follows all the events in a workable order, and binds their tables anew. */
bool sync_follow(schema_sync *f, const buffer *events, cf_error *error);

#endif
