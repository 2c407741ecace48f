/* The server's stored form of a numeric. */
#ifndef PLUGIN_STORED_NUMERIC_H
#define PLUGIN_STORED_NUMERIC_H

#include "compat.h"

#include "codec/numeric.h"

/*
 * `bytes` are those after the varlena header. numeric.c keeps its layout to itself, but pg_upgrade depends on it, so
 * it does not change.
 */
static inline numeric_parts numeric_unpack(const char *bytes, size_t size)
{
    enum { FORM = 0xC000, SHORT = 0x8000, SPECIAL = 0xC000 };
    uint16 header;
    int16 weight;

    memcpy(&header, bytes, sizeof header);
    if ((header & FORM) == SPECIAL)
        return (numeric_parts){.sign = header & 0xF000};
    if ((header & FORM) == SHORT)
        return (numeric_parts){.sign = header & 0x2000 ? SIGN_NEGATIVE : SIGN_POSITIVE,
                               .scale = header >> 7 & 0x3F,
                               .weight = (header & 0x3F) - (header & 0x40),
                               .count = (int)(size - 2) / 2,
                               .digits = bytes + 2};
    memcpy(&weight, bytes + 2, sizeof weight);
    return (numeric_parts){.sign = header & FORM,
                           .scale = header & ~FORM,
                           .weight = weight,
                           .count = (int)(size - 4) / 2,
                           .digits = bytes + 4};
}

#endif
