/* Parses dates, times and their zones. */
#include "base/typed_time.h"

#include "base/duration.h"
#include "base/error.h"
#include "base/scan.h"

#include <strings.h>
#include <time.h>

enum { HOUR = 3600, DAY = 24 * HOUR };

typedef struct date_parts {
    int year;
    int month;
    int day;
} date_parts;

static bool take_date(const char **at, date_parts *date)
{
    const char *p = *at;

    if (!take_number(&p, 4, 4, &date->year))
        return false;
    if (!(take_one_of(&p, "-/.")
              ? take_number(&p, 1, 2, &date->month) && take_one_of(&p, "-/.") && take_number(&p, 1, 2, &date->day)
              : take_number(&p, 2, 2, &date->month) && take_number(&p, 2, 2, &date->day)) ||
        is_digit(*p))
        return false;
    take_one_of(&p, "Tt_,");
    *at = skip_blanks(p);
    return true;
}

static int take_fraction(const char **at)
{
    int tenths_of_microseconds = 0;

    if (take_one_of(at, ".,"))
        for (int unit = 1000000; is_digit(**at); unit /= 10)
            tenths_of_microseconds += unit * (*(*at)++ - '0');
    return (tenths_of_microseconds + 5) / 10;
}

static bool take_clock(const char **at, typed_time *t)
{
    int hour = 0;
    int minute = 0;
    int second = 0;

    take_number(at, 1, 2, &hour);

    /* Without colons, as in 20270102T1405, it could be taken for a year unless it follows a day. */
    bool has_colons = take_one_of(at, ":");
    bool has_minute = (has_colons || t->has_day) && take_number(at, 2 - has_colons, 2, &minute);
    bool has_second = has_minute && (has_colons ? take_one_of(at, ":") : is_digit(**at));
    if ((has_colons && !has_minute) || (has_second && !take_number(at, 2 - has_colons, 2, &second)))
        return false;

    int microseconds = has_second ? take_fraction(at) : 0;
    *at = skip_blanks(*at);

    bool afternoon = take_word(at, "pm p.m.");
    if (afternoon || take_word(at, "am a.m.")) {
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (afternoon ? 12 : 0);
    } else if (!has_minute) {
        return false;
    }
    t->clock = (hour * HOUR + minute * 60 + second) * MICROSECONDS + microseconds;
    return minute < 60 && second < 60 && t->clock <= MICROSECONDS_IN_DAY;
}

static bool take_offset(const char **at, typed_time *t)
{
    int sign = **at == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;

    if (take_one_of(at, "+-")) {
        if (!take_number(at, 1, 2, &hours) || (take_one_of(at, ":") && !is_digit(**at)))
            return false;
        if (is_digit(**at) && !take_number(at, 2, 2, &minutes))
            return false;
        t->has_offset = true;
    } else {
        t->has_offset = take_word(at, "utc gmt z");
    }
    t->offset = sign * (hours * HOUR + minutes * 60);
    *at = skip_blanks(*at);
    return hours <= 15 && minutes < 60;
}

static bool fail_syntax(const char *text, cf_error *error)
{
    const char *at = skip_blanks(text);
    int number;
    bool day_or_month_first = take_number(&at, 1, 2, &number) && take_one_of(&at, "-/.") &&
                              take_number(&at, 1, 2, &number) && take_one_of(&at, "-/.");

    fail(error, CF_ERROR_USAGE,
         day_or_month_first ? "date \"%s\" is ambiguous: the year must come first" : "\"%s\" is not a valid time",
         text);
    return with_hint(error, "Write a time as \"14:05\", \"2pm\", \"yesterday 14:00\", \"1 hour ago\", \"90min ago\", "
                            "\"2027-01-02 14:05:30\" or \"2027-01-02T14:05+01\".");
}

static time_t seconds_of(cf_time time)
{
    return time / MICROSECONDS - (time % MICROSECONDS < 0) + SECONDS_FROM_1970_TO_2000;
}

/* The wall at that moment: in the zone of `t` if it has an offset, and else in the local one. */
static typed_time wall_at(cf_time moment, typed_time t)
{
    struct tm parts = {0};

    localtime_r(&(time_t){seconds_of(moment)}, &parts);
    t.offset = t.has_offset ? t.offset : (int)parts.tm_gmtoff;
    moment += t.offset * MICROSECONDS;
    t.day = moment / MICROSECONDS_IN_DAY - (moment % MICROSECONDS_IN_DAY < 0);
    t.clock = moment - t.day * MICROSECONDS_IN_DAY;
    t.has_day = t.has_clock = t.has_offset = true;
    return t;
}

/* Months go by the calendar, where a short one gives its last day. */
static bool parse_relative(const char *text, typed_time *t)
{
    enum { MOST_MONTHS = 12 * 1900 };
    const char *at = skip_blanks(text);
    duration d = {0};
    struct tm today = {0};

    if (!(take_word(&at, "now") ? !*at : duration_parse(text, &d) && d.ago) || d.months > 0 || d.microseconds > 0 ||
        duration_length(&d) < (int128)-MOST_MONTHS * 30 * MICROSECONDS_IN_DAY)
        return false;

    cf_time now = cf_time_now();
    localtime_r(&(time_t){seconds_of(now)}, &today);

    int month = (today.tm_year + 1900) * 12 + today.tm_mon + (int)d.months;
    int64_t day = 0;
    while (today.tm_mday > 0 && !calendar_days(month / 12, month % 12 + 1, today.tm_mday, &day))
        today.tm_mday--;
    *t = wall_at(now + (day - wall_at(now, *t).day) * MICROSECONDS_IN_DAY + (int64_t)d.microseconds, *t);
    return true;
}

bool typed_time_parse(const char *text, typed_time *t, cf_error *error)
{
    const char *at = skip_blanks(text);
    date_parts date = {0};

    *t = (typed_time){.zone = ""};
    tzset();
    if (parse_relative(text, t))
        return true;

    int days_ahead = take_word(&at, "yesterday") ? -1 : take_word(&at, "tomorrow");
    bool named_day = days_ahead != 0 || take_word(&at, "today");
    bool has_date = !named_day && take_date(&at, &date);
    t->has_day = named_day || has_date;
    if (named_day && take_one_of(&at, ","))
        at = skip_blanks(at);

    bool needs_clock = take_word(&at, "at") || !t->has_day;
    t->clock = take_word(&at, "noon") ? MICROSECONDS_IN_DAY / 2 : 0;
    t->has_clock = t->clock > 0 || is_digit(*at);
    if ((t->has_clock ? t->clock == 0 && !take_clock(&at, t) : needs_clock) || !take_offset(&at, t))
        return fail_syntax(text, error);

    bool before_christ = has_date && take_word(&at, "bc");
    t->zone = at;
    if (*at && (t->has_offset || !is_letter(*at)))
        return fail_syntax(text, error);
    if (!has_date)
        t->day = wall_at(cf_time_now(), *t).day + days_ahead;
    else if (date.year == 0 || !calendar_days(before_christ ? 1 - date.year : date.year, date.month, date.day, &t->day))
        return fail(error, CF_ERROR_USAGE, "the date in \"%s\" does not exist", text);
    return true;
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

bool cf_time_parse(const char *text, cf_time *time, cf_error *error)
{
    typed_time t;

    if (!typed_time_parse(text, &t, error))
        return false;

    time_t wall = seconds_of(typed_time_wall(&t));
    time_t moment = wall - t.offset;
    if (!t.has_offset && !from_local(wall, t.zone, text, &moment, error))
        return false;
    *time = typed_time_wall(&t) + (moment - wall) * MICROSECONDS;
    return true;
}
