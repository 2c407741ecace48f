/* Takes an arena's memory from the system, and gives it back. */
#include "base/arena.h"

#include "base/buffer.h"

#include <stdlib.h>

enum { FIRST_CHUNK = 1024, LARGEST_CHUNK = 1024 * 1024, LARGEST_SPARE = 16 * 1024 * 1024 };

typedef struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
} arena_chunk;

static void free_chunks(arena_chunk *chunk)
{
    while (chunk) {
        arena_chunk *next = chunk->next;
        free(chunk);
        chunk = next;
    }
}

/* Spare chunks come back in the order of their last use. One that is too small is freed, so they never pile up. */
static arena_chunk *obtain_chunk(arena *a, size_t least)
{
    arena_chunk *chunk = a->spare;

    if (chunk) {
        a->spare = chunk->next;
        if (chunk->size > least)
            return chunk;
        free(chunk);
    }

    size_t size = a->tight || a->size < FIRST_CHUNK ? FIRST_CHUNK : a->size < LARGEST_CHUNK ? a->size : LARGEST_CHUNK;
    if (size <= least)
        size = least + 8;
    chunk = malloc(sizeof *chunk + size);
    if (chunk)
        chunk->size = size;
    return chunk;
}

void *arena_grow(arena *a, size_t size)
{
    bool allowed = size < SIZE_MAX / 4 && (a->limit == 0 || a->size + size <= a->limit);
    arena_chunk *chunk = allowed ? obtain_chunk(a, size) : NULL;

    if (!chunk) {
        a->failed = true;
        return NULL;
    }
    chunk->next = a->chunks;
    a->chunks = chunk;
    a->size += chunk->size;
    if (chunk->size - size > a->left) {
        a->next = (char *)(chunk + 1) + size;
        a->left = chunk->size - size;
    }
    return chunk + 1;
}

void *arena_zeroed(arena *a, size_t count, size_t size)
{
    void *memory = arena_alloc(a, count * size);

    return memory ? memset(memory, 0, count * size) : NULL;
}

void *arena_copy(arena *a, const void *bytes, size_t size)
{
    void *memory = arena_alloc(a, size);

    return memory && size ? memcpy(memory, bytes, size) : memory;
}

const char *arena_text(arena *a, const void *bytes, size_t size)
{
    char *text = size ? arena_alloc(a, size + 1) : NULL;

    if (!text)
        return "";
    text[size] = '\0';
    return memcpy(text, bytes, size);
}

const char *arena_string(arena *a, const char *text)
{
    return arena_text(a, text, strlen(text));
}

const char *arena_take_text(arena *a, buffer *text)
{
    const char *kept = arena_text(a, text->data, text->size);

    a->failed |= text->failed;
    buffer_reset(text);
    return kept;
}

static void *protobuf_alloc(void *a, size_t size)
{
    return arena_alloc(a, size);
}

static void protobuf_free(void *a, void *memory)
{
    (void)a;
    (void)memory;
}

ProtobufCAllocator arena_protobuf_allocator(arena *a)
{
    return (ProtobufCAllocator){protobuf_alloc, protobuf_free, a};
}

void arena_reset(arena *a)
{
    while (a->chunks) {
        arena_chunk *chunk = a->chunks;

        a->chunks = chunk->next;
        if (chunk->size > LARGEST_SPARE) {
            free(chunk);
        } else {
            chunk->next = a->spare;
            a->spare = chunk;
        }
    }
    *a = (arena){.spare = a->spare, .limit = a->limit, .tight = a->tight};
}

void arena_free(arena *a)
{
    free_chunks(a->chunks);
    free_chunks(a->spare);
    *a = (arena){.limit = a->limit, .tight = a->tight};
}
