/* The Gregorian calendar, as the server extends it into the past. Year 0 is 1 BC. */
#ifndef BASE_CALENDAR_H
#define BASE_CALENDAR_H

#include "base/clock.h"

#define MICROSECONDS_IN_DAY INT64_C(86400000000)

__extension__ typedef __int128 int128;

/* Days since 2000-01-01. False if there is no such date. */
static inline bool calendar_days(int64_t year, int month, int day, int64_t *days)
{
    enum { ERA_DAYS = 146097, JANUARY_AND_FEBRUARY_2000 = 60 };
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap_day = month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

    if (month < 1 || month > 12 || day < 1 || day > lengths[month - 1] + leap_day)
        return false;

    /* Counts in 400-year eras whose years begin in March, so that the leap day comes last. */
    int64_t years = year - 2000 - (month <= 2);
    int64_t era = years / 400 - (years % 400 < 0);
    years -= era * 400;
    *days = era * ERA_DAYS + years * 365 + years / 4 - years / 100 + ((month + 9) % 12 * 153 + 2) / 5 + day - 1 +
            JANUARY_AND_FEBRUARY_2000;
    return true;
}

#endif
