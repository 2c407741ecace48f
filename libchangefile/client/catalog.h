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

enum { CATALOG_BATCH_SIZE = 64 };

/* The catalog rows of several tables, fetched in one round trip. Zeros are an empty one. */
typedef struct catalog_batch {
    int count;
    uint32_t oids[CATALOG_BATCH_SIZE];
    PGresult *results[CATALOG_BATCH_SIZE][2];
} catalog_batch;

/* Set `count` and `oids` first. Clear it also after a failure. */
bool catalog_batch_fetch(catalog_batch *batch, session *s, cf_error *error);
/* As session_describe, for a source. */
bool catalog_batch_describe(const catalog_batch *batch, int place, session *s, arena *memory, cf_table *description,
                            cf_column **columns, cf_error *error);
void catalog_batch_clear(catalog_batch *batch);

/* A catalog_asker, on a session. */
bool session_ask_catalog(void *connection, const catalog_request *request, cf_error *error);

#endif
