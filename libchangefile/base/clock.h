/* The clocks. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <changefile/common.h>

#define MICROSECONDS INT64_C(1000000)
#define SECONDS_FROM_1970_TO_2000 INT64_C(946684800)
#define DAYS_FROM_1970_TO_2000 (SECONDS_FROM_1970_TO_2000 / 86400)

/* A steady count, for timeouts. */
int64_t clock_milliseconds(void);
void clock_sleep(int milliseconds);

#endif
