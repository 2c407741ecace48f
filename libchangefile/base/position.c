/* LSNs and times, to and from what people type. */
#include "base/clock.h"
#include "base/error.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { HOUR = 3600, DAY = 24 * HOUR };

static char *put_hex(char *out, uint32_t number)
{
    for (int shift = number ? (31 - __builtin_clz(number)) / 4 * 4 : 0; shift >= 0; shift -= 4)
        *out++ = "0123456789ABCDEF"[number >> shift & 15];
    return out;
}

cf_label cf_lsn_label(cf_lsn lsn)
{
    cf_label label = {""};
    char *slash = put_hex(label.text, (uint32_t)(lsn >> 32));

    *slash = '/';
    put_hex(slash + 1, (uint32_t)lsn);
    return label;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool cf_lsn_parse(const char *text, cf_lsn *lsn)
{
    static const char hex[] = "0123456789abcdefABCDEF";
    const char *high = skip_blanks(text);
    size_t high_digits = strspn(high, hex);

    if (high_digits < 1 || high_digits > 8 || high[high_digits] != '/')
        return false;

    const char *low = high + high_digits + 1;
    size_t low_digits = strspn(low, hex);
    if (low_digits < 1 || low_digits > 8 || *skip_blanks(low + low_digits))
        return false;
    *lsn = strtoull(high, NULL, 16) << 32 | strtoull(low, NULL, 16);
    return true;
}

cf_label cf_time_label(cf_time time)
{
    cf_label label = {""};
    int64_t fraction = (time % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
    time_t seconds = time / MICROSECONDS - (time % MICROSECONDS < 0) + SECONDS_FROM_1970_TO_2000;
    struct tm parts;

    if (!localtime_r(&seconds, &parts))
        return label;

    int minutes = (int)labs(parts.tm_gmtoff) / 60;
    size_t used = strftime(label.text, sizeof label.text, "%F %T", &parts);
    used += (size_t)snprintf(label.text + used, sizeof label.text - used, ".%06d%c%02d", (int)fraction,
                             parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60);
    if (minutes % 60)
        snprintf(label.text + used, sizeof label.text - used, ":%02d", minutes % 60);
    return label;
}

typedef struct typed_time {
    struct tm parts;
    int microseconds;
    bool has_date;
    bool has_zone;
    int zone_seconds;
} typed_time;

static bool take_number(const char **at, int fewest, int most, int *number)
{
    int digits = 0;

    for (*number = 0; digits < most && isdigit((unsigned char)(*at)[digits]); digits++)
        *number = *number * 10 + ((*at)[digits] - '0');
    if (digits < fewest)
        return false;
    *at += digits;
    return true;
}

static bool take_one_of(const char **at, const char *choices)
{
    bool found = **at && strchr(choices, **at);

    *at += found;
    return found;
}

static bool take_word(const char **at, const char *word)
{
    bool found = strncasecmp(*at, word, strlen(word)) == 0;

    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_date(const char **at, struct tm *parts)
{
    const char *p = *at;

    if (!(take_number(&p, 4, 4, &parts->tm_year) && take_one_of(&p, "-/.") && take_number(&p, 1, 2, &parts->tm_mon) &&
          take_one_of(&p, "-/.") && take_number(&p, 1, 2, &parts->tm_mday)))
        return false;
    parts->tm_year -= 1900;
    parts->tm_mon -= 1;
    take_one_of(&p, "Tt_,");
    *at = skip_blanks(p);
    return true;
}

static bool take_clock(const char **at, typed_time *t)
{
    if (!(take_number(at, 1, 2, &t->parts.tm_hour) && take_one_of(at, ":") && take_number(at, 2, 2, &t->parts.tm_min)))
        return false;
    if (take_one_of(at, ":") && !take_number(at, 2, 2, &t->parts.tm_sec))
        return false;
    if (take_one_of(at, ".,"))
        for (int unit = 100000; isdigit((unsigned char)**at); unit /= 10)
            t->microseconds += unit * (*(*at)++ - '0');
    *at = skip_blanks(*at);

    bool afternoon = take_word(at, "pm");
    if (afternoon || take_word(at, "am")) {
        if (t->parts.tm_hour < 1 || t->parts.tm_hour > 12)
            return false;
        t->parts.tm_hour = t->parts.tm_hour % 12 + (afternoon ? 12 : 0);
    }
    *at = skip_blanks(*at);
    return t->parts.tm_hour < 24 && t->parts.tm_min < 60 && t->parts.tm_sec < 60;
}

static bool take_zone(const char **at, typed_time *t)
{
    int sign = **at == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;

    if (take_one_of(at, "+-")) {
        if (!take_number(at, 1, 2, &hours))
            return false;
        take_one_of(at, ":");
        take_number(at, 2, 2, &minutes);
        t->has_zone = true;
    } else {
        t->has_zone = take_word(at, "utc") || take_word(at, "gmt") || take_word(at, "z");
    }
    t->zone_seconds = sign * (hours * HOUR + minutes * 60);
    *at = skip_blanks(*at);
    return hours <= 15 && minutes < 60;
}

/* Finds the moment at which the local clock shows `wall`, and goes by the name `zone` if that is not empty. */
static bool from_local(time_t wall, const char *zone, const char *text, time_t *result, cf_error *error)
{
    int found = 0;

    for (time_t near = wall - DAY; near <= wall + DAY; near += 2L * DAY) {
        struct tm guess;
        struct tm check;

        localtime_r(&near, &guess);
        time_t moment = wall - guess.tm_gmtoff;
        localtime_r(&moment, &check);
        if (check.tm_gmtoff == guess.tm_gmtoff && (!*zone || strcasecmp(zone, check.tm_zone) == 0) &&
            (found == 0 || moment != *result)) {
            *result = moment;
            found++;
        }
    }
    if (found == 1)
        return true;
    if (*zone)
        fail(error, CF_ERROR_USAGE, "time \"%s\" names a zone, \"%s\", that is not the local one", text, zone);
    else
        fail(error, CF_ERROR_USAGE, "time \"%s\" is ambiguous: the clocks changed, so it %s", text,
             found ? "occurred twice" : "never occurred");
    return with_hint(error, "Give the offset from UTC, as in \"2027-01-02 14:05+01\".");
}

static bool fail_syntax(const char *text, cf_error *error)
{
    const char *at = skip_blanks(text);
    int number;
    bool day_or_month_first = take_number(&at, 1, 2, &number) && take_one_of(&at, "-/.");

    fail(error, CF_ERROR_USAGE,
         day_or_month_first ? "date \"%s\" is ambiguous: the year must come first" : "\"%s\" is not a valid time",
         text);
    return with_hint(error, "Write a time as \"14:05\", \"2027-01-02 14:05:30\" or \"2027-01-02T14:05+01\".");
}

bool cf_time_parse(const char *text, cf_time *time, cf_error *error)
{
    typed_time t = {0};
    const char *at = skip_blanks(text);
    time_t now = cf_time_now() / MICROSECONDS + SECONDS_FROM_1970_TO_2000;

    if (take_word(&at, "now")) {
        *time = cf_time_now();
        return !*skip_blanks(at) || fail_syntax(text, error);
    }

    bool yesterday = take_word(&at, "yesterday");
    bool named_day = yesterday || take_word(&at, "today");
    at = skip_blanks(at);
    t.has_date = !named_day && take_date(&at, &t.parts);
    bool has_clock = isdigit((unsigned char)*at);
    if ((has_clock ? !take_clock(&at, &t) : !t.has_date && !named_day) || !take_zone(&at, &t) ||
        (*at && (t.has_zone || !isalpha((unsigned char)*at))))
        return fail_syntax(text, error);

    tzset();
    if (!t.has_date) {
        struct tm today;

        localtime_r(&now, &today);
        now += (t.has_zone ? t.zone_seconds : today.tm_gmtoff) - (yesterday ? DAY : 0);
        gmtime_r(&now, &today);
        t.parts.tm_year = today.tm_year;
        t.parts.tm_mon = today.tm_mon;
        t.parts.tm_mday = today.tm_mday;
    }

    struct tm normal = t.parts;
    time_t wall = timegm(&normal);
    time_t moment = wall - t.zone_seconds;
    if (normal.tm_mday != t.parts.tm_mday || normal.tm_mon != t.parts.tm_mon)
        return fail(error, CF_ERROR_USAGE, "the date in \"%s\" does not exist", text);
    if (!t.has_zone && !from_local(wall, at, text, &moment, error))
        return false;
    *time = (moment - SECONDS_FROM_1970_TO_2000) * MICROSECONDS + t.microseconds;
    return true;
}
