/* Natively stored values, read back from what PostgreSQL prints. */
#include "codec/value.h"

#include "base/calendar.h"

#include <locale.h>
#include <stdlib.h>

typedef struct cursor {
    const char *at;
    const char *end;
} cursor;

static inline bool take(cursor *c, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(c->end - c->at) >= length && memcmp(c->at, word, length) == 0;

    c->at += found ? length : 0;
    return found;
}

/* `most` is at most 19, so that the number fits. */
static inline bool take_digits(cursor *c, int fewest, int most, uint64_t *number)
{
    const char *first = c->at;

    for (*number = 0; c->at < c->end && c->at - first < most && (unsigned)(*c->at - '0') <= 9; c->at++)
        *number = *number * 10 + (unsigned)(*c->at - '0');
    return c->at - first >= fewest;
}

static bool take_integer(cursor *c, int most_digits, int128 *number)
{
    bool negative = take(c, "-");
    uint64_t magnitude;
    bool found = take_digits(c, 1, most_digits, &magnitude);

    *number = negative ? -(int128)magnitude : magnitude;
    return found;
}

static bool take_clock(cursor *c, int most_hour_digits, int128 *microseconds)
{
    uint64_t hours, minutes, seconds;
    uint64_t fraction = 0;

    if (!(take_digits(c, 2, most_hour_digits, &hours) && take(c, ":") && take_digits(c, 2, 2, &minutes) &&
          take(c, ":") && take_digits(c, 2, 2, &seconds) && minutes < 60 && seconds < 60))
        return false;
    if (take(c, ".")) {
        const char *first = c->at;

        if (!take_digits(c, 1, 6, &fraction))
            return false;
        for (ptrdiff_t places = c->at - first; places < 6; places++)
            fraction *= 10;
    }
    *microseconds = (int128)(hours * 3600 + minutes * 60 + seconds) * MICROSECONDS + fraction;
    return true;
}

static bool take_moment(cursor *c, cf_type type, int128 *number)
{
    const storage_rule *rule = &storage_rules[type];
    uint64_t year, month, day;
    int128 time = 0;
    int64_t days;

    if (c->at < c->end && (*c->at == '-' || *c->at == 'i')) {
        *number = take(c, "-") ? rule->least : rule->most;
        return take(c, "infinity");
    }
    if (!(take_digits(c, 4, 7, &year) && year > 0 && take(c, "-") && take_digits(c, 2, 2, &month) && take(c, "-") &&
          take_digits(c, 2, 2, &day)))
        return false;
    if (type != CF_DATE && !(take(c, " ") && take_clock(c, 2, &time) && time < MICROSECONDS_IN_DAY))
        return false;
    if ((type == CF_TIMESTAMPTZ && !take(c, "+00")) ||
        !calendar_days(take(c, " BC") ? 1 - (int64_t)year : (int64_t)year, (int)month, (int)day, &days))
        return false;
    *number = type == CF_DATE ? days : (int128)days * MICROSECONDS_IN_DAY + time;
    return *number > rule->least && *number < rule->most;
}

static bool take_interval(cursor *c, int128 *months, int128 *days, int128 *time)
{
    static const char *const units[] = {" year", " mon", " day"};
    int128 counts[LENGTH(units)] = {0};
    bool more = true;

    for (size_t i = 0; more && i < LENGTH(units); i++) {
        cursor part = *c;
        int128 count;

        take(&part, "+");
        if (take_integer(&part, 10, &count) && take(&part, units[i])) {
            take(&part, "s");
            more = take(&part, " ");
            counts[i] = count;
            *c = part;
        }
    }
    *months = counts[0] * 12 + counts[1];
    *days = counts[2];
    *time = 0;
    if (!more)
        return true;

    bool negative = !take(c, "+") && take(c, "-");
    bool found = take_clock(c, 10, time);
    *time = negative ? -*time : *time;
    return found;
}

static bool read_interval(cursor c, char *bytes)
{
    int128 months, days, time;

    if (take(&c, "infinity")) {
        months = days = INT32_MAX;
        time = INT64_MAX;
    } else if (take(&c, "-infinity")) {
        months = days = INT32_MIN;
        time = INT64_MIN;
    } else if (!take_interval(&c, &months, &days, &time)) {
        return false;
    }
    store_be64(bytes, (uint64_t)time);
    store_be32(bytes + 8, (uint32_t)days);
    store_be32(bytes + 12, (uint32_t)months);
    return c.at == c.end && time == (int64_t)time && days == (int32_t)days && months == (int32_t)months;
}

static bool read_hex(const char *digits, size_t size, char *bytes)
{
    unsigned wrong = 0;

    for (size_t i = 0; i < size; i++) {
        uint8_t high = (uint8_t)digits[2 * i];
        uint8_t low = (uint8_t)digits[2 * i + 1];

        wrong |= ((uint8_t)(high - '0') > 9) & ((uint8_t)((high | 0x20) - 'a') > 5);
        wrong |= ((uint8_t)(low - '0') > 9) & ((uint8_t)((low | 0x20) - 'a') > 5);
        bytes[i] = (char)(((high & 15) + (high >> 6) * 9) << 4 | ((low & 15) + (low >> 6) * 9));
    }
    return !wrong;
}

static bool read_uuid(span text, char *bytes)
{
    const char *at = text.data;

    return text.size == 36 && at[8] == '-' && at[13] == '-' && at[18] == '-' && at[23] == '-' &&
           read_hex(at, 4, bytes) && read_hex(at + 9, 2, bytes + 4) && read_hex(at + 14, 2, bytes + 6) &&
           read_hex(at + 19, 2, bytes + 8) && read_hex(at + 24, 6, bytes + 10);
}

static bool read_bytes(cf_type type, cursor c, arena *memory, cf_value *value)
{
    if (type == CF_BYTEA && (!take(&c, "\\x") || (c.end - c.at) % 2 != 0 || (c.end - c.at) / 2 > VALUE_SIZE_LIMIT))
        return false;

    span text = {c.at, (size_t)(c.end - c.at)};
    size_t size = type == CF_BYTEA ? text.size / 2 : storage_rules[type].width;
    char *bytes = arena_alloc(memory, size);
    *value = value_of_bytes(type, bytes, size);
    return bytes && (type == CF_BYTEA  ? read_hex(text.data, size, bytes)
                     : type == CF_UUID ? read_uuid(text, bytes)
                                       : read_interval(c, bytes));
}

static bool read_numeric(span text, cf_value *value)
{
    if (!bytes_are_valid(text, CF_NUMERIC))
        return false;

    bool negative = text.data[0] == '-';
    size_t scale = 0;
    int64_t integer = 0;
    *value = value_of_bytes(CF_NUMERIC, text.data, text.size);
    for (size_t i = negative; i < text.size; i++) {
        if (text.data[i] == '.')
            scale = text.size - i - 1;
        else if (text.data[i] > '9' || integer > storage_rules[CF_NUMERIC].most / 10 || scale > LARGEST_SCALE)
            return true;
        else
            integer = integer * 10 + (text.data[i] - '0');
    }
    *value = value_of_decimal(CF_NUMERIC, negative ? -integer : integer, (uint8_t)scale);
    return true;
}

bool float_from_text(cf_type type, const char *text, cf_value *value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a constant, which costs nothing */
    char *end;

    if (!plain)
        return false;
    *value = value_of_integer(type, 0);
    if (type == CF_FLOAT4) {
        float number = strtof_l(text, &end, plain);
        uint32_t bits;

        memcpy(&bits, &number, sizeof bits);
        value->integer = bits;
    } else {
        double number = strtod_l(text, &end, plain);

        memcpy(&value->integer, &number, sizeof number);
    }
    freelocale(plain);
    return end > text && !*end;
}

static bool read_float(cf_type type, span text, cf_value *value)
{
    char terminated[32];

    if (text.size == 0 || text.size >= sizeof terminated || memchr(text.data, 0, text.size))
        return false;
    *(char *)mempcpy(terminated, text.data, text.size) = '\0';
    return float_from_text(type, terminated, value);
}

bool value_from_text(cf_type type, span text, arena *memory, cf_value *value)
{
    cursor c = {text.data, text.data + text.size};
    int128 number = 0;
    bool found;

    switch (type) {
    case CF_BOOL:
        number = take(&c, "t");
        found = number || take(&c, "f");
        break;
    case CF_INT2:
    case CF_INT4:
    case CF_INT8:
        found = take_integer(&c, 19, &number);
        break;
    case CF_TIME:
        found = take_clock(&c, 2, &number);
        break;
    case CF_DATE:
    case CF_TIMESTAMP:
    case CF_TIMESTAMPTZ:
        found = take_moment(&c, type, &number);
        break;
    case CF_FLOAT4:
    case CF_FLOAT8:
        return read_float(type, text, value);
    case CF_NUMERIC:
        return read_numeric(text, value);
    case CF_BYTEA:
    case CF_UUID:
    case CF_INTERVAL:
        return read_bytes(type, c, memory, value);
    default:
        *value = value_of_bytes(type, text.data, text.size);
        return text.size <= VALUE_SIZE_LIMIT;
    }
    *value = value_of_integer(type, (int64_t)number);
    return found && c.at == c.end && number >= storage_rules[type].least && number <= storage_rules[type].most;
}
