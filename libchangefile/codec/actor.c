/* Packs and unpacks actors. */
#include "codec/actor.h"

static void pack_field(buffer *out, actor_field field, const char *text)
{
    buffer_char(out, (char)field);
    buffer_append(out, text, strlen(text) + 1);
}

void actor_pack(buffer *out, const cf_actor *actor)
{
    pack_field(out, ACTOR_ROLE, actor->role);
    for (int i = 0; i < actor->acting_as_count; i++)
        pack_field(out, ACTOR_ACTING_AS, actor->acting_as[i]);
    if (actor->application)
        pack_field(out, ACTOR_APPLICATION, actor->application);
    if (actor->client)
        pack_field(out, ACTOR_CLIENT, actor->client);
    for (int i = 0; i < actor->statement_count; i++)
        pack_field(out, ACTOR_STATEMENT, actor->statements[i]);
}

static void take_field(held_actor *held, char field, const char *text)
{
    if (field == ACTOR_ROLE)
        held->actor.role = text;
    else if (field == ACTOR_ACTING_AS)
        BUFFER_PUSH(&held->acting_as, text);
    else if (field == ACTOR_APPLICATION)
        held->actor.application = text;
    else if (field == ACTOR_CLIENT)
        held->actor.client = text;
    else if (field == ACTOR_STATEMENT)
        BUFFER_PUSH(&held->statements, text);
}

static bool unpack(held_actor *held, span packed, cf_error *error)
{
    cf_actor *actor = &held->actor;

    *actor = (cf_actor){0};
    held->packed.size = held->acting_as.size = held->statements.size = 0;
    if (packed.size == 0 || packed.data[0] != ACTOR_ROLE || packed.data[packed.size - 1] != '\0')
        return fail_damaged(error, "a transaction's actor is malformed");
    buffer_append(&held->packed, packed.data, packed.size);
    for (size_t at = 0; at < held->packed.size; at += strlen(held->packed.data + at) + 1)
        take_field(held, held->packed.data[at], held->packed.data + at + 1);
    actor->acting_as = BUFFER_ITEMS(&held->acting_as, const char *);
    actor->acting_as_count = (int)BUFFER_COUNT(&held->acting_as, const char *);
    actor->statements = BUFFER_ITEMS(&held->statements, const char *);
    actor->statement_count = (int)BUFFER_COUNT(&held->statements, const char *);
    return buffer_check(&held->packed, error) && buffer_check(&held->acting_as, error) &&
           buffer_check(&held->statements, error);
}

const cf_actor *actor_unpack(held_actor *held, span packed, cf_error *error)
{
    if ((held->actor.role && span_equal(buffer_span(&held->packed), packed)) || unpack(held, packed, error))
        return &held->actor;
    actor_free(held);
    return NULL;
}

void actor_free(held_actor *held)
{
    buffer_free(&held->packed);
    buffer_free(&held->acting_as);
    buffer_free(&held->statements);
    *held = (held_actor){0};
}
