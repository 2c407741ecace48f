/* Asks the library's catalog queries through SPI. */
#ifndef PLUGIN_CATALOG_ASKER_H
#define PLUGIN_CATALOG_ASKER_H

#include "compat.h"

#include "schema/query.h"

/* It is called before each query of the past, and while one waits for a lock. */
typedef struct heartbeat {
    void (*beat)(void *context);
    void *context;
} heartbeat;

/*
 * A catalog_asker, whose context is a heartbeat or NULL. It needs a transaction and the pinned settings, and sees the
 * historic snapshot if there is one, or else the active one. It throws the server's errors, with one exception: under a
 * historic snapshot, an error that the catalog's contents would cause again is returned.
 */
bool server_ask_catalog(void *context, const catalog_request *request, cf_error *error);

/* Asks once and keeps no lock. It gives the server's error, or NULL and then an asker's result in `*taken`. */
ErrorData *ask_in_subtransaction(const catalog_request *request, bool *taken, cf_error *error);

#endif
