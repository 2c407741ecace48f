/* Expands pglz and lz4. */
#include "codec/stored.h"

#include <lz4.h>

/* Neither method expands more than this, so a larger claim is refused before anything is allocated. */
enum { GREATEST_RATIO = 256, COPY_SLACK = 32 };

/* May write COPY_SLACK bytes past the end. */
static inline void copy_match(uint8_t *out, size_t distance, size_t length)
{
    const uint8_t *from = out - distance;

    if (distance >= 16) {
        memcpy(out, from, 16);
        for (size_t i = 16; i < length; i += 16)
            memcpy(out + i, from + i, 16);
    } else if (distance == 1) {
        memset(out, *from, length);
    } else {
        for (size_t i = 0; i < length; i++)
            out[i] = from[i];
    }
}

/*
 * pglz: a control byte describes up to eight items, lowest bit first. 0 is a literal byte. 1 is a match of two bytes,
 * with 12 bits of distance and 4 of length, and a third byte of length if those 4 are all ones. PostgreSQL's own
 * decoder ships only with its server headers, which clients must not need.
 */
static bool expand_pglz(const uint8_t *in, const uint8_t *in_end, uint8_t *start, size_t size)
{
    uint8_t *out = start;
    uint8_t *out_end = start + size;

    while (in < in_end && out < out_end) {
        /* The bit above the eight ends the last run of literals. */
        for (unsigned control = *in++ | 0x100u;; control >>= 1) {
            size_t literals = (size_t)__builtin_ctz(control);
            size_t available = (size_t)(in_end - in);

            control >>= literals;
            if (available >= 8) {
                memcpy(out, in, 8);
            } else {
                literals = literals < available ? literals : available;
                memcpy(out, in, literals);
            }
            in += literals;
            out += literals;
            if (control == 1 || in == in_end || out >= out_end)
                break;
            if (in_end - in < 2)
                return false;

            size_t length = (in[0] & 0x0Fu) + 3;
            size_t distance = (in[0] & 0xF0u) << 4 | in[1];
            in += 2;
            if (length == 18) {
                if (in == in_end)
                    return false;
                length += *in++;
            }
            if (distance == 0 || distance > (size_t)(out - start) || length > (size_t)(out_end - out))
                return false;
            copy_match(out, distance, length);
            out += length;
        }
    }
    return in == in_end && out == out_end;
}

bool stored_expand(cf_value *value, arena *memory, cf_error *error)
{
    size_t size = stored_expanded_size(value_span(value));

    if (value->size < STORED_HEADER_SIZE || size / GREATEST_RATIO > value->size)
        return fail_damaged(error, "compressed value claims an impossible size");

    const char *in = value->bytes + STORED_HEADER_SIZE;
    size_t in_size = value->size - STORED_HEADER_SIZE;
    char *out = arena_alloc(memory, size + COPY_SLACK);
    if (!out)
        return fail_memory(error);
    if (value->cell == CELL_LZ4
            ? LZ4_decompress_safe(in, out, (int)in_size, (int)size) != (int)size
            : !expand_pglz((const uint8_t *)in, (const uint8_t *)in + in_size, (uint8_t *)out, size))
        return fail_damaged(error, "compressed value is malformed");
    *value = value_of_bytes((cf_type)value->type, out, size);
    return true;
}
