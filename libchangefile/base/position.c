/* LSNs to and from text, and times as they are shown. */
#include "base/clock.h"
#include "base/scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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

cf_label cf_position_label(uint32_t epoch, cf_lsn lsn)
{
    cf_label label;

    if (epoch == 0)
        return cf_lsn_label(lsn);
    snprintf(label.text, sizeof label.text, "%u:%.20s", epoch, cf_lsn_label(lsn).text);
    return label;
}

bool cf_position_parse(const char *text, uint32_t *epoch, cf_lsn *lsn)
{
    const char *number = skip_blanks(text);
    size_t digits = strspn(number, "0123456789");

    if (digits < 1 || digits > 9 || number[digits] != ':')
        return cf_lsn_parse(text, lsn);
    if (!cf_lsn_parse(number + digits + 1, lsn))
        return false;
    *epoch = (uint32_t)strtoul(number, NULL, 10);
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
