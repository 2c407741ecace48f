/* Values, to text and back. */
#include "harness/check.h"

#include "codec/numeric.h"

#include <math.h>

/* Of every magnitude, and often at or near a bound. */
static int64_t random_between(int64_t least, int64_t most)
{
    int64_t number = (int64_t)random_bits() >> random_below(64);
    uint64_t kind = random_below(16);

    if (kind < 2)
        return kind ? least + (int64_t)random_below(2) : most - (int64_t)random_below(2);
    number = kind == 2 ? 0 : kind == 3 ? number / 1000000 * 1000000 : number;
    return number >= least && number <= most ? number : random_between(least, most);
}

static cf_value random_value(cf_type type, char bytes[static 40])
{
    const storage_rule *rule = &storage_rules[type];

    if (rule->integer)
        return value_of_decimal(type, random_between(rule->least, rule->most),
                                type == CF_NUMERIC ? (uint8_t)random_below(LARGEST_SCALE + 1) : 0);
    for (int i = 0; i < 40; i++)
        bytes[i] = (char)random_bits();
    if (type == CF_INTERVAL) {
        store_be64(bytes, (uint64_t)random_between(INT64_MIN, INT64_MAX));
        store_be32(bytes + 8, (uint32_t)random_between(INT32_MIN, INT32_MAX));
        store_be32(bytes + 12, (uint32_t)random_between(INT32_MIN, INT32_MAX));
    }
    return value_of_bytes(type, bytes, rule->width ? rule->width : random_below(40));
}

TEST(every_value_is_read_back_from_its_text)
{
    buffer text = {0};
    arena memory = {0};

    for (int turn = 0; turn < 400000; turn++, arena_reset(&memory)) {
        char bytes[40];
        cf_value value = random_value((cf_type)(turn % LENGTH(storage_rules)), bytes);
        cf_value back;
        double number;

        CHECK(value_from_text(value.type, value_text(&text, &value), &memory, &back) && back.type == value.type);
        if (cf_value_double(&value, &number) && isnan(number))
            CHECK(cf_value_double(&back, &number) && isnan(number));
        else
            CHECK(value_identical(&value, &back));
    }
    buffer_free(&text);
    arena_free(&memory);
}

TEST(a_numeric_is_stored_alike_from_its_text_and_from_its_digits)
{
    buffer text = {0};
    arena memory = {0};

    for (int turn = 0; turn < 100000; turn++, text.size = 0) {
        uint16_t digits[12];
        numeric_parts parts = {.sign = turn % 2 ? SIGN_NEGATIVE : SIGN_POSITIVE,
                               .weight = (int)random_below(12) - 6,
                               .scale = (int)random_below(22),
                               .count = 1 + (int)random_below(LENGTH(digits)),
                               .digits = (const char *)digits};
        cf_value expected;
        cf_value found;

        for (size_t i = 0; i < LENGTH(digits); i++)
            digits[i] = (uint16_t)random_between(i == 0, 9999);
        numeric_append_text(&text, &parts);
        if (!numeric_to_decimal(&parts, &expected))
            expected = value_of_bytes(CF_NUMERIC, text.data, text.size);
        CHECK(value_from_text(CF_NUMERIC, buffer_span(&text), &memory, &found) && value_identical(&found, &expected));
    }
    buffer_free(&text);
}

TEST(only_texts_of_the_type_are_read)
{
    static const struct {
        cf_type type;
        const char *good;
        const char *bad;
    } cases[] = {
        {CF_BOOL, "f", "tf"},
        {CF_INT2, "-32768", "32768"},
        {CF_INT8, "-9223372036854775808", "9223372036854775808"},
        {CF_FLOAT4, "-Infinity", "1,5"},
        {CF_FLOAT8, "5e-324", ""},
        {CF_NUMERIC, "NaN", "1."},
        {CF_NUMERIC, "-Infinity", ""},
        {CF_BYTEA, "\\x", "\\x0g"},
        {CF_UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1"},
        {CF_DATE, "0001-02-29 BC", "1900-02-29"},
        {CF_DATE, "-infinity", "0000-01-01"},
        {CF_TIME, "24:00:00", "24:00:00.000001"},
        {CF_TIMESTAMP, "infinity", "2027-01-02 14:05:00+00"},
        {CF_TIMESTAMPTZ, "4714-11-24 00:00:00.5+00 BC", "2027-01-02 14:05:00+01"},
        {CF_INTERVAL, "-1 years -1 mons +1 day -00:00:00.1", "1 day "},
        {CF_INTERVAL, "-infinity", "2147483648 days"},
        {CF_INTERVAL, "infinity", ""},
    };
    buffer text = {0};
    arena memory = {0};
    cf_value value;

    for (size_t i = 0; i < LENGTH(cases); i++, text.size = 0) {
        CHECK(value_from_text(cases[i].type, span_of(cases[i].good), &memory, &value));
        value_append_text(&text, &value);
        CHECK_TEXT(buffer_text(&text), cases[i].good);
        CHECK(!value_from_text(cases[i].type, span_of(cases[i].bad), &memory, &value));
    }
    buffer_free(&text);
    arena_free(&memory);
}
