/*
 * A publication that has a partition's ancestor may list the partition too, with a row filter, and drop it again. No
 * query shows that afterwards. But the server keeps the deleted row for as long as a slot may have to decode by it.
 */
#ifndef CAPTURE_HIDDEN_LISTINGS_H
#define CAPTURE_HIDDEN_LISTINGS_H

#include "base/map.h"
#include "client/session.h"

/*
 * Adds to `found` those of `oids`, which is of uint32_t, for which the publication has such a row, or one that is not
 * visible yet. It changes the planner's settings until the end of the transaction, if one is open.
 */
bool hidden_listings_find(map *found, session *sql, const char *publication, const buffer *oids, cf_error *error);

#endif
