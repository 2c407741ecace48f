/* Works out how a transaction changed the schema's objects, run by run. It keeps nothing between transactions. */
#ifndef PLUGIN_OBJECT_TRACKER_H
#define PLUGIN_OBJECT_TRACKER_H

#include "catalog_asker.h"
#include "exclusions.h"

#include <changefile/change.h>
#include <changefile/selector.h>

typedef struct object_tracker object_tracker;

/* It lives as long as the current memory context. */
object_tracker *tracker_create(cf_selector *selector, exclusions *excluded, serial_view *view, heartbeat heart);

/* Before any of the transaction's changes is visible. */
void tracker_begin(object_tracker *t);
void tracker_end(object_tracker *t);

/* Whether commands have touched objects since the last run. */
bool tracker_is_due(const object_tracker *t);

/* The CF_OBJECT changes that are due, or at the commit all that remain. They last until the next call. One whose object
 * is too large for a frame says so in `content`. */
cf_change *tracker_next_run(object_tracker *t, bool at_commit, size_t *count);

#endif
