/* A growing run of bytes. A failure sticks, so that a writer checks once at the end. Zeros are an empty buffer. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/error.h"
#include "base/span.h"

typedef struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;

    /* If set, a full buffer is emptied into this instead of growing. */
    cf_write_fn drain;
    void *drain_context;
    int drain_errno;
} buffer;

bool buffer_make_room(buffer *b, size_t more);
void buffer_append_slowly(buffer *b, const void *bytes, size_t size);

/* Room for `more` bytes at the end, which the caller fills and then adds to `size`; or NULL. */
static inline char *buffer_reserve(buffer *b, size_t more)
{
    return b->capacity - b->size > more || buffer_make_room(b, more) ? b->data + b->size : NULL;
}

/* Adds `size` bytes for the caller to fill; or returns NULL. */
static inline void *buffer_extend(buffer *b, size_t size)
{
    char *end = buffer_reserve(b, size);

    if (end)
        b->size += size;
    return end;
}

static inline void buffer_append(buffer *b, const void *bytes, size_t size)
{
    if (b->capacity - b->size <= size) {
        buffer_append_slowly(b, bytes, size);
    } else if (size > 0) {
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a buffer with room has its data
        memcpy(b->data + b->size, bytes, size);
        b->size += size;
    }
}

static inline void buffer_char(buffer *b, char c)
{
    buffer_append(b, &c, 1);
}

static inline void buffer_string(buffer *b, const char *text)
{
    buffer_append(b, text, strlen(text));
}

static inline span buffer_span(const buffer *b)
{
    return (span){b->data ? b->data : "", b->size};
}

/* A buffer also serves as an array of any type. */
#define BUFFER_PUSH(b, item) buffer_append(b, &(item), sizeof(item))
#define BUFFER_ITEMS(b, type) ((type *)(void *)(b)->data)
#define BUFFER_COUNT(b, type) ((b)->size / sizeof(type))

void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2);

/* The contents, terminated; "" after a failure. */
const char *buffer_text(buffer *b);
bool buffer_flush(buffer *b);
bool buffer_check(const buffer *b, cf_error *error);

/* Empties the buffer, and gives its memory back if an outsize value made it huge. */
void buffer_reset(buffer *b);
void buffer_free(buffer *b);
/* Also frees the struct, as map_free wants. */
void buffer_release(void *b);

#endif
