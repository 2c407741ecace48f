/*
 * Takes actor messages out of the WAL as the server reads it, and holds each until its transaction is decoded. Among
 * the changes it would come last, perhaps from disk, and a transaction's CF_BEGIN needs it first.
 */
#ifndef PLUGIN_ACTOR_FINDER_H
#define PLUGIN_ACTOR_FINDER_H

#include "compat.h"

#include <changefile/change.h>

typedef struct actor_finder actor_finder;

/* It lives as long as the current memory context. */
actor_finder *actor_finder_create(LogicalDecodingContext *decoding, bool keeps_statements);

/* Looks at the record that is being read. True if it is an actor message, which the server is then to pass over. */
bool actor_finder_intercept(actor_finder *f);

/* NULL if the transaction has none. It lives until the next call. */
const cf_actor *actor_finder_take(actor_finder *f, TransactionId xid);

#endif
