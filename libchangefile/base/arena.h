/* Memory that is handed out in pieces and given back all at once. Zeros are an empty arena. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <protobuf-c/protobuf-c.h>

#include <stdbool.h>

typedef struct arena {
    struct arena_chunk *chunks;
    struct arena_chunk *spare;
    char *next;
    size_t left;
    size_t size;  /* of the chunks in use */
    size_t limit; /* on `size`; 0 for none */
    bool tight;   /* chunks do not grow, for an arena that is filled once and kept */
    bool failed;  /* an allocation returned NULL since the last reset */
} arena;

void *arena_grow(arena *a, size_t size);

/* Aligned to 8 bytes and not cleared; NULL on failure. */
static inline void *arena_alloc(arena *a, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size >= a->left)
        return arena_grow(a, size);
    a->left -= size;
    a->next += size;
    return a->next - size;
}

void *arena_zeroed(arena *a, size_t count, size_t size);
void *arena_copy(arena *a, const void *bytes, size_t size);

/* A terminated copy; "" on failure, which the caller finds in `failed`. */
const char *arena_text(arena *a, const void *bytes, size_t size);
const char *arena_string(arena *a, const char *text);

/* The same of a buffer, which is then empty. Its failure becomes the arena's. */
struct buffer;
const char *arena_take_text(arena *a, struct buffer *text);

ProtobufCAllocator arena_protobuf_allocator(arena *a);

/* Keeps ordinary chunks for reuse. */
void arena_reset(arena *a);
void arena_free(arena *a);

#endif
