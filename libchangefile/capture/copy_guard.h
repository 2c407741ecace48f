/* Whether a table may be read by a query, whose planning evaluates its index and statistics expressions as us. */
#ifndef CAPTURE_COPY_GUARD_H
#define CAPTURE_COPY_GUARD_H

#include "capture/copy.h"
#include "capture/server.h"

/* Any thread may ask it, each with its own observer. */
typedef struct copy_guard {
    const source_server *server;
    buffer trusted_roles;
    pthread_mutex_t lock;
    session present; /* sees the catalogs as the planner does, and not as of the snapshot */
} copy_guard;

/* Free it also after a failure. `trust` is that of cf_capture_options. */
bool copy_guard_init(copy_guard *g, source_server *server, const char *trust, cf_error *error);
void copy_guard_free(copy_guard *g);

/*
 * Our locks do not keep an index from being made, so ask just before each query. A table that is not trusted and cannot
 * be read otherwise is an error.
 */
bool copy_guard_ask(copy_guard *g, const cf_observer *observer, const cf_table *table, bool *is_trusted,
                    cf_error *error);

/* The best form that is safe for the whole table. */
bool copy_guard_choose_form(copy_guard *g, const cf_observer *observer, const cf_table *table, copy_form *form,
                            cf_error *error);

#endif
