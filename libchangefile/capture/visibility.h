/* What the source says of transactions: which had committed for a look, and how one has ended. */
#ifndef CAPTURE_VISIBILITY_H
#define CAPTURE_VISIBILITY_H

#include "client/session.h"

#include <changefile/change.h>

typedef struct visibility {
    uint64_t horizon; /* none from here on */
    buffer running;   /* of uint32_t */
    cf_lsn wal_end;   /* none that ends later */
    bool has_origins; /* whether any of them may have a replication origin */
} visibility;

/* Before the snapshot, which says nothing of a lone message, and on a standby names no running transaction. */
bool visibility_note_wal_end(visibility *seen, session *sql, cf_error *error);
/* Of what pg_current_snapshot() gave. */
bool visibility_take(visibility *seen, char *snapshot, cf_error *error);
/* Whether it is before the horizon. */
bool visibility_precedes(const visibility *seen, uint32_t xid);
bool visibility_includes(const visibility *seen, const cf_transaction *t);

typedef enum outcome { OUTCOME_UNKNOWN, OUTCOME_COMMITTED = 'c', OUTCOME_ABORTED = 'a' } outcome;

enum { OUTCOME_PAGE_SIZE = 1024, OUTCOME_PAGES = 16 };

/* Those that were asked for last. Zeros are none. */
typedef struct outcome_cache {
    struct outcome_page {
        uint64_t first;
        char outcomes[OUTCOME_PAGE_SIZE];
    } pages[OUTCOME_PAGES];
} outcome_cache;

/* Unknown also for one that is not in the cache. */
outcome outcome_recall(const outcome_cache *cache, const visibility *seen, uint32_t xid);
/* Of one before the horizon, and its neighbours. */
bool outcome_fetch(outcome_cache *cache, const visibility *seen, uint32_t xid, session *sql, cf_error *error);

#endif
