/* Parses lengths of time. */
#include "base/duration.h"

#include "base/error.h"
#include "base/scan.h"

#define MINUTE (60 * MICROSECONDS)
#define HOUR (60 * MINUTE)

/* Numbers are counted in these parts of one, so that a fraction stays exact. */
#define ONE INT64_C(1000000000)

typedef struct unit {
    const char *names;
    int months;
    int64_t microseconds;
} unit;

static const unit units[] = {
    {"us usec usecs microsecond microseconds", 0, 1},
    {"ms msec msecs millisecond milliseconds", 0, 1000},
    {"s sec secs second seconds", 0, MICROSECONDS},
    {"m min mins minute minutes", 0, MINUTE},
    {"h hr hrs hour hours", 0, HOUR},
    {"d day days", 0, MICROSECONDS_IN_DAY},
    {"w week weeks", 0, 7 * MICROSECONDS_IN_DAY},
    {"mon mons month months", 1, 0},
    {"y yr yrs year years", 12, 0},
};

static bool take_amount(const char **at, int128 *amount)
{
    enum { MOST_DIGITS = 13 };
    int digits = 0;

    for (*amount = 0; is_digit(**at) && digits < MOST_DIGITS; digits++)
        *amount = *amount * 10 + (int128)(*(*at)++ - '0') * ONE;
    if (take_one_of(at, "."))
        for (int64_t place = ONE / 10; is_digit(**at) && place > 0; place /= 10, digits++)
            *amount += (int128)(*(*at)++ - '0') * place;
    return digits > 0 && !is_digit(**at);
}

static bool add(duration *d, int sign, int128 amount, unit u)
{
    int128 part_of_month = amount * u.months % ONE;

    d->months += sign * (amount * u.months / ONE);
    d->microseconds += sign * ((amount * u.microseconds + part_of_month * 30 * MICROSECONDS_IN_DAY + ONE / 2) / ONE);

    /* Servers differ in how they round a fraction of a year to months. */
    return u.months <= 1 || part_of_month == 0;
}

/* What follows the hours in 1:30 or 1:30:00.5. */
static bool take_clock(const char **at, int sign, int128 hours, duration *d)
{
    int minutes;
    int128 seconds = 0;

    return hours % ONE == 0 && take_number(at, 1, 2, &minutes) && minutes < 60 && **at != '.' &&
           (!take_one_of(at, ":") || (take_amount(at, &seconds) && seconds / ONE < 60)) &&
           add(d, sign, (hours * 60 + (int128)minutes * ONE) * 60 + seconds, (unit){.microseconds = MICROSECONDS});
}

static bool take_part(const char **at, duration *d)
{
    int sign = !take_one_of(at, "+") && take_one_of(at, "-") ? -1 : 1;
    int128 amount = ONE;
    bool is_number = !take_word(at, "a an");

    if (is_number && !take_amount(at, &amount))
        return false;
    if (is_number && take_one_of(at, ":"))
        return take_clock(at, sign, amount, d);
    *at = skip_blanks(*at);
    for (size_t i = 0; i < LENGTH(units); i++)
        if (take_word(at, units[i].names))
            return add(d, sign, amount, units[i]);

    /* A bare number is days before a clock, and seconds at the end. */
    bool before_clock = is_digit(**at) && (*at)[strspn(*at, "0123456789")] == ':';
    d->lacks_unit = !before_clock;
    return is_number && (before_clock || !**at) &&
           add(d, sign, amount, (unit){.microseconds = before_clock ? MICROSECONDS_IN_DAY : MICROSECONDS});
}

/* What follows the P of ISO 8601, where M is months before the T and minutes after it. */
static bool parse_designators(const char *at, duration *d)
{
    bool in_time = false;

    do {
        in_time |= take_one_of(&at, "Tt");

        int sign = take_one_of(&at, "-") ? -1 : 1;
        int128 amount;
        if (!take_amount(&at, &amount) || !*at || !strchr(in_time ? "hms" : "ymwd", ascii_lower(*at)))
            return false;

        const char letter[8] = {ascii_lower(*at++)};
        const char *name = *letter == 'm' && !in_time ? "mon" : letter;
        for (size_t i = 0; i < LENGTH(units); i++)
            if (take_word(&name, units[i].names) && !add(d, sign, amount, units[i]))
                return false;
    } while (*skip_blanks(at));
    return true;
}

bool duration_parse(const char *text, duration *d)
{
    const char *at = skip_blanks(text);

    *d = (duration){0};
    if (take_one_of(&at, "Pp"))
        return parse_designators(at, d);
    take_word(&at, "@");
    do {
        if (!take_part(&at, d))
            return false;
        at += strspn(at, BLANKS ",");
        take_word(&at, "and");
    } while (*at && !(d->ago = take_word(&at, "ago")));
    d->months *= d->ago ? -1 : 1;
    d->microseconds *= d->ago ? -1 : 1;
    return !*at;
}

bool cf_duration_parse(const char *text, int64_t *microseconds)
{
    duration d;

    if (!duration_parse(text, &d) || duration_length(&d) < 0 || duration_length(&d) > INT64_MAX)
        return false;
    *microseconds = (int64_t)duration_length(&d);
    return true;
}
