/* Catches the server's errors, and gives back what the failed work held. */
#ifndef PLUGIN_CATCHER_H
#define PLUGIN_CATCHER_H

#include "compat.h"

#include "utils/resowner.h"

typedef void (*risky_work)(void *context);

/*
 * The work runs in the current memory context, and in a subtransaction that is always rolled back. This gives its
 * error, or NULL.
 */
ErrorData *catch_in_subtransaction(risky_work work, void *context);

/* What work that calls others' functions is set back to. Zero its `owner` when a transaction's decoding begins. */
typedef struct catch_point {
    ResourceOwner owner;
    int nest_level;
    Oid user;
    int security_context;
} catch_point;

/*
 * The same for each row, where a subtransaction would cost more than the work. Only while a transaction is decoded.
 * `point` is NULL for work that takes nothing but memory.
 */
ErrorData *catch_cheaply(catch_point *point, risky_work work, void *context);

/* Throws it again if it says nothing about the data: a cancel, a lock, a lack of resources. It may be NULL. */
void rethrow_if_passing(ErrorData *thrown);

#endif
