/* The logical message that carries a transaction's actor through the WAL, signed with the server's secret. */
#ifndef PLUGIN_ACTOR_MESSAGE_H
#define PLUGIN_ACTOR_MESSAGE_H

#include "compat.h"

#include "codec/actor.h"

#include "access/transam.h"

/* At the server's start: reads the secret, or makes it. False, after a warning, if messages cannot be signed. */
bool actor_message_prepare(void);

/* These build the content. It is text in the database's encoding, since other plugins print it. */
void actor_message_begin(StringInfo content);
void actor_message_add(StringInfo content, actor_field field, const char *text);
void actor_message_sign(StringInfo content, FullTransactionId xid);

typedef enum actor_verdict {
    ACTOR_GENUINE,
    ACTOR_FORGED,       /* an ordinary message */
    ACTOR_UNVERIFIABLE, /* it names a secret that this server does not have */
} actor_verdict;

/* Of a message with our prefix in transaction `xid`. A genuine one's actor is added to `packed`. */
actor_verdict actor_message_open(span content, TransactionId xid, buffer *packed);

#endif
