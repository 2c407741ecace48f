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

#endif
