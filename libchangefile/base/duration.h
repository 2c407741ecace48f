/* Lengths of time, as people type them and as the server reads intervals. */
#ifndef BASE_DURATION_H
#define BASE_DURATION_H

#include "base/calendar.h"

typedef struct duration {
    int128 months;
    int128 microseconds; /* a day is 24 hours */
    bool lacks_unit;     /* a bare number was taken for seconds */
    bool ago;            /* the word was there, and has negated the length */
} duration;

/* Such as "90min", "1h30m", "an hour ago", "1 day 2 hours", "01:30:00" or "P1DT2H", in any letter case. */
bool duration_parse(const char *text, duration *result);

/* In microseconds, with months of 30 days, as the server compares intervals. */
static inline int128 duration_length(const duration *d)
{
    return d->months * 30 * MICROSECONDS_IN_DAY + d->microseconds;
}

#endif
