/* PostgreSQL's numeric, which is digits in base 10,000 both on disk and on the wire. */
#ifndef CODEC_NUMERIC_H
#define CODEC_NUMERIC_H

#include "codec/value.h"

enum numeric_sign {
    SIGN_POSITIVE = 0x0000,
    SIGN_NEGATIVE = 0x4000,
    SIGN_NAN = 0xC000,
    SIGN_PLUS_INFINITY = 0xD000,
    SIGN_MINUS_INFINITY = 0xF000,
};

typedef struct numeric_parts {
    int sign;
    int weight; /* the first digit counts 10,000^weight */
    int scale;  /* decimal places */
    int count;
    const char *digits; /* two bytes each, not aligned */
    bool big_endian;    /* otherwise in this machine's order */
} numeric_parts;

/* False if it must be stored as text. */
bool numeric_to_decimal(const numeric_parts *parts, cf_value *value);
void numeric_append_text(buffer *out, const numeric_parts *parts);

/* The binary form of a valid numeric text. */
void numeric_append_wire(buffer *out, span text);

#endif
