/* The shortest decimal that reads back as the same float. libc has no call for it. */
#include "codec/value.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

__extension__ typedef unsigned __int128 uint128;

/* digits * 10^exponent */
typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

/*
 * Scales the number and the bounds of its rounding interval to 18 digits or so, exactly, and drops digits while the
 * interval still holds a whole number. False if the number is too large or too small for 128 bits.
 */
static bool shorten_exactly(double number, int precision, decimal *result)
{
    enum { LARGEST_POWER_OF_FIVE = 31 };
    int binary_exponent;
    uint64_t mantissa = (uint64_t)(frexp(number, &binary_exponent) * (double)(UINT64_C(1) << precision));
    int power = 17 - (int)floor((binary_exponent - 1) * 0.30102999566398120);
    int shift = precision + 2 - binary_exponent - power;

    if (power < 0 || power > LARGEST_POWER_OF_FIVE || binary_exponent > precision)
        return false;

    uint128 factor = shift < 0 ? (uint128)1 << -shift : 1;
    for (int i = 0; i < power; i++)
        factor *= 5;
    shift = shift < 0 ? 0 : shift;

    /* The gap below a power of two is half as wide. Both bounds are left out, as in PostgreSQL. */
    uint128 middle = mantissa * factor * 4;
    uint64_t below = (uint64_t)((middle - factor * (mantissa == UINT64_C(1) << (precision - 1) ? 1 : 2)) >> shift);
    uint64_t highest = (uint64_t)((middle + factor * 2 - 1) >> shift);
    uint64_t digits = (uint64_t)(middle >> shift);
    bool rest_is_zero = (uint128)digits << shift == middle;
    unsigned dropped = 0;

    for (; highest / 10000 > below / 10000; highest /= 10000, below /= 10000, digits /= 10000, power -= 4) {
        rest_is_zero &= dropped == 0 && digits % 1000 == 0;
        dropped = (unsigned)(digits % 10000 / 1000);
    }
    for (; highest / 10 > below / 10; highest /= 10, below /= 10, digits /= 10, power--) {
        rest_is_zero &= dropped == 0;
        dropped = (unsigned)(digits % 10);
    }

    bool round_up = dropped > 5 || (dropped == 5 && (!rest_is_zero || digits % 2 == 1));
    *result = (decimal){digits + (digits == below || (round_up && digits < highest)), -power};
    return true;
}

static decimal parse_scientific(const char *text, int count)
{
    decimal result = {0};

    for (; *text != 'e'; text++)
        if (*text >= '0' && *text <= '9')
            result.digits = result.digits * 10 + (uint64_t)(*text - '0');
    result.exponent = (int)strtol(text + 1, NULL, 10) - (count - 1);
    return result;
}

/* Whether it lies halfway between two floats: its odd part then has one bit more than they have. */
static bool is_bound(decimal d, int precision)
{
    uint128 odd = d.digits >> __builtin_ctzll(d.digits);

    for (int i = 0; i < d.exponent && odd >> precision <= 1; i++)
        odd *= 5;
    for (int i = 0; i > d.exponent; i--) {
        if (odd % 5 != 0)
            return false;
        odd /= 5;
    }
    return odd >> precision == 1;
}

static decimal shorten_by_trial(double number, bool single)
{
    int safe_digits = single ? FLT_DIG : DBL_DIG;
    char text[40];

    for (int count = number < (single ? FLT_MIN : DBL_MIN) ? 1 : safe_digits;; count++) {
        snprintf(text, sizeof text, "%.*e", count - 1, number);

        decimal result = parse_scientific(text, count);
        if (count == DBL_DECIMAL_DIG || ((single ? strtof(text, NULL) : strtod(text, NULL)) == number &&
                                         !is_bound(result, single ? FLT_MANT_DIG : DBL_MANT_DIG)))
            return result;
    }
}

static void append_zeros(buffer *out, int count)
{
    buffer_append(out, "0000000000000000", (size_t)count);
}

void append_float(buffer *out, double number, bool single)
{
    if (isnan(number)) {
        buffer_string(out, "NaN");
        return;
    }
    if (signbit(number))
        buffer_char(out, '-');
    number = fabs(number);
    if (isinf(number) || number == 0) {
        buffer_string(out, number == 0 ? "0" : "Infinity");
        return;
    }

    decimal d;
    if (!shorten_exactly(number, single ? FLT_MANT_DIG : DBL_MANT_DIG, &d))
        d = shorten_by_trial(number, single);
    for (; d.digits % 10 == 0; d.digits /= 10)
        d.exponent++;

    char text[20];
    char *first = text + sizeof text;
    for (; d.digits > 0; d.digits /= 10)
        *--first = (char)('0' + d.digits % 10);

    int count = (int)(text + sizeof text - first);
    int point = count + d.exponent;
    bool scientific = point < -3 || point > (single ? FLT_DIG : DBL_DIG);
    int whole = scientific ? 1 : point < 0 ? 0 : point < count ? point : count;

    buffer_append(out, first, (size_t)whole);
    if (!scientific)
        append_zeros(out, point <= 0 ? 1 : point - whole);
    if (whole < count) {
        buffer_char(out, '.');
        append_zeros(out, !scientific && point < 0 ? -point : 0);
        buffer_append(out, first + whole, (size_t)(count - whole));
    }
    if (scientific)
        buffer_printf(out, "e%+03d", point - 1);
}
