/* Integers in a fixed byte order: little-endian in frames, big-endian in PostgreSQL's protocol. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include "base/buffer.h"

#include <endian.h>

#define BYTE_ORDER_FUNCTIONS(order, bits)                                                                              \
    static inline uint##bits##_t load_##order##bits(const void *from)                                                  \
    {                                                                                                                  \
        uint##bits##_t value;                                                                                          \
        memcpy(&value, from, sizeof value);                                                                            \
        return order##bits##toh(value);                                                                                \
    }                                                                                                                  \
    static inline void store_##order##bits(void *to, uint##bits##_t value)                                             \
    {                                                                                                                  \
        value = hto##order##bits(value);                                                                               \
        memcpy(to, &value, sizeof value);                                                                              \
    }                                                                                                                  \
    static inline void buffer_##order##bits(buffer *b, uint##bits##_t value)                                           \
    {                                                                                                                  \
        value = hto##order##bits(value);                                                                               \
        buffer_append(b, &value, sizeof value);                                                                        \
    }

BYTE_ORDER_FUNCTIONS(le, 16)
BYTE_ORDER_FUNCTIONS(le, 32)
BYTE_ORDER_FUNCTIONS(le, 64)
BYTE_ORDER_FUNCTIONS(be, 16)
BYTE_ORDER_FUNCTIONS(be, 32)
BYTE_ORDER_FUNCTIONS(be, 64)

/* Bytes that belong to someone else. */
typedef struct span {
    const char *data;
    size_t size;
} span;

static inline span span_of(const char *text)
{
    return (span){text, strlen(text)};
}

static inline span buffer_span(const buffer *b)
{
    return (span){b->data ? b->data : "", b->size};
}

static inline bool span_equal(span a, span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

#endif
