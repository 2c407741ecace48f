/* How another process asks a spool's writer for a snapshot: by a file, which the control file then answers. */
#ifndef SPOOL_REQUEST_H
#define SPOOL_REQUEST_H

#include "spool/control.h"

/* A request that is out. */
typedef struct snapshot_request {
    const char *directory;
    uint64_t id;
    int lock; /* against other requesters */
} snapshot_request;

/* `tables` is a list of names, or NULL for only the stale ones. Withdraw it also after a failure. */
bool request_post(snapshot_request *r, const char *directory, const char *tables, const cf_observer *observer,
                  cf_error *error);

/* CF_MORE while it is not answered, and CF_FAILED with the writer's error. */
cf_step request_poll(const snapshot_request *r, cf_error *error);
void request_withdraw(snapshot_request *r);

/* For the writer. `*id` is 0 if there is none, and `tables` then stays empty. */
bool request_read(const char *directory, uint64_t *id, buffer *tables, cf_error *error);

#endif
