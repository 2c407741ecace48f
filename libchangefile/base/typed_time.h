/* Dates and times as people type them. */
#ifndef BASE_TYPED_TIME_H
#define BASE_TYPED_TIME_H

#include "base/calendar.h"

/* What a clock and a calendar on the wall show. */
typedef struct typed_time {
    int64_t day;   /* since 2000-01-01; today, unless `has_day` */
    int64_t clock; /* microseconds since midnight, up to a whole day */
    bool has_day;
    bool has_clock;
    bool has_offset;
    int offset;       /* seconds east of UTC */
    const char *zone; /* in the text: the name that follows, which only cf_time_parse checks; or "" */
} typed_time;

bool typed_time_parse(const char *text, typed_time *result, cf_error *error);

static inline int64_t typed_time_wall(const typed_time *t)
{
    return t->day * MICROSECONDS_IN_DAY + t->clock;
}

#endif
