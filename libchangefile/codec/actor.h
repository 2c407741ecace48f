/* An actor to and from bytes: a list of fields, each a letter, a text and a zero byte. */
#ifndef CODEC_ACTOR_H
#define CODEC_ACTOR_H

#include "base/buffer.h"

#include <changefile/change.h>

/* Of the logical message that carries one through the WAL. */
#define ACTOR_MESSAGE_PREFIX "pgrepack_fmt"

typedef enum actor_field {
    ACTOR_ROLE = 'r',
    ACTOR_ACTING_AS = 'u',
    ACTOR_APPLICATION = 'a',
    ACTOR_CLIENT = 'c',
    ACTOR_STATEMENT = 's',
} actor_field;

void actor_pack(buffer *out, const cf_actor *actor);

/* An actor with its own texts. Zeros are an empty one. */
typedef struct held_actor {
    cf_actor actor;
    buffer packed;
    buffer acting_as;  /* of const char * */
    buffer statements; /* of const char * */
} held_actor;

/* It lives until the next call. NULL on failure. */
const cf_actor *actor_unpack(held_actor *held, span packed, cf_error *error);
void actor_free(held_actor *held);

#endif
