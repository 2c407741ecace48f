/* numeric's digits to decimals and text, and text to its binary form. */
#include "codec/numeric.h"

static const int powers[] = {1, 10, 100, 1000, 10000};

static int digit_at(const numeric_parts *parts, int index)
{
    uint16_t digit;

    if (index < 0 || index >= parts->count)
        return 0;
    memcpy(&digit, parts->digits + 2 * (size_t)index, sizeof digit);
    return parts->big_endian ? be16toh(digit) : digit;
}

bool numeric_to_decimal(const numeric_parts *parts, cf_value *value)
{
    static const int64_t limits[] = {0, INT64_C(100000000000000000), INT64_C(10000000000000000),
                                     INT64_C(1000000000000000), INT64_C(100000000000000)};
    int whole_groups = parts->weight + 1 + parts->scale / 4;
    int rest = parts->scale % 4;
    int64_t integer = 0;

    if (parts->sign > SIGN_NEGATIVE || parts->scale > LARGEST_SCALE)
        return false;
    for (int i = 0; i < whole_groups; i++) {
        if (integer >= limits[4])
            return false;
        integer = integer * 10000 + digit_at(parts, i);
    }
    if (rest > 0) {
        int last = digit_at(parts, whole_groups);

        if (integer >= limits[rest])
            return false;
        integer = integer * powers[rest] + (rest == 1 ? last / 1000 : rest == 2 ? last / 100 : last / 10);
    }
    *value = value_of_decimal(CF_NUMERIC, parts->sign == SIGN_NEGATIVE ? -integer : integer, (uint8_t)parts->scale);
    return true;
}

static void append_group(buffer *out, int digit, int places)
{
    char text[4] = {(char)('0' + digit / 1000), (char)('0' + digit / 100 % 10), (char)('0' + digit / 10 % 10),
                    (char)('0' + digit % 10)};

    buffer_append(out, text, places < 4 ? (size_t)places : 4);
}

void numeric_append_text(buffer *out, const numeric_parts *parts)
{
    if (parts->sign > SIGN_NEGATIVE) {
        buffer_string(out, parts->sign == SIGN_NAN             ? "NaN"
                           : parts->sign == SIGN_PLUS_INFINITY ? "Infinity"
                                                               : "-Infinity");
        return;
    }
    if (parts->sign == SIGN_NEGATIVE)
        buffer_char(out, '-');
    append_integer(out, parts->weight < 0 ? 0 : digit_at(parts, 0));
    for (int i = 1; i <= parts->weight; i++)
        append_group(out, digit_at(parts, i), 4);
    if (parts->scale > 0)
        buffer_char(out, '.');
    for (int places = 0; places < parts->scale; places += 4)
        append_group(out, digit_at(parts, parts->weight + 1 + places / 4), parts->scale - places);
}

void numeric_append_wire(buffer *out, span text)
{
    int sign = text.data[0] == '-' ? SIGN_NEGATIVE : SIGN_POSITIVE;
    const char *digits = text.data + (sign == SIGN_NEGATIVE);
    int length = (int)(text.data + text.size - digits);

    if (digits[0] > '9') {
        sign = digits[0] == 'N' ? SIGN_NAN : sign == SIGN_NEGATIVE ? SIGN_MINUS_INFINITY : SIGN_PLUS_INFINITY;
        length = 0;
    }

    int whole = 0;
    while (whole < length && digits[whole] != '.')
        whole++;

    /* The server strips zero digits from both ends. */
    int scale = whole < length ? length - whole - 1 : 0;
    int whole_groups = (whole + 3) / 4;
    int count = whole_groups + (scale + 3) / 4;
    char *wire = buffer_extend(out, 8 + 2 * (size_t)count);
    if (!wire)
        return;
    store_be16(wire, (uint16_t)count);
    store_be16(wire + 2, (uint16_t)(whole_groups - 1));
    store_be16(wire + 4, (uint16_t)sign);
    store_be16(wire + 6, (uint16_t)scale);
    for (int group = 0, at = whole - whole_groups * 4; group < count; group++) {
        int digit = 0;

        at += at == whole;
        for (int end = at + 4; at < end; at++)
            digit = digit * 10 + (at >= 0 && at < length ? digits[at] - '0' : 0);
        store_be16(wire + 8 + 2 * (size_t)group, (uint16_t)digit);
    }
}
