/* A table's description, from a server's catalogs. */
#ifndef CLIENT_CATALOG_H
#define CLIENT_CATALOG_H

#include "base/arena.h"
#include "client/session.h"

#include <changefile/table.h>

/*
 * As the plugin would give it, but for the values of added columns. `memory` takes all of it. `*columns` is NULL if
 * there is no such table. A target's has its virtual columns too.
 */
bool session_describe(session *s, uint32_t oid, bool as_target, arena *memory, cf_table *description,
                      cf_column **columns, cf_error *error);

/* A catalog_asker, on a session. */
bool session_ask_catalog(void *connection, const catalog_request *request, cf_error *error);

#endif
