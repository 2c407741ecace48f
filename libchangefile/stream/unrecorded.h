/* Transactions that a selector by actor can neither take nor leave out, since they have no actor. */
#ifndef STREAM_UNRECORDED_H
#define STREAM_UNRECORDED_H

#include "codec/change.h"

/* Zeros are none. */
typedef struct unrecorded {
    uint64_t count;
    cf_transaction first; /* without its texts */
    cf_label first_end;
    cf_label last_end;
    bool recording_follows; /* a transaction with an actor came after the last */
} unrecorded;

/* Whether it stands for changes that someone made. A snapshot does not, nor does what only wraps a message or a gap. */
static inline bool transaction_has_author(const cf_transaction *t)
{
    return (t->flags & CF_UNORDERED) || (!(t->flags & CF_SNAPSHOT) && t->xid != 0);
}

/* It may be called again for the same transaction. */
void unrecorded_add(unrecorded *u, const cf_transaction *t, cf_label end);

/* Fails if there are any. */
bool unrecorded_check(const unrecorded *u, cf_error *error);

#endif
