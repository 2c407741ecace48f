/* The library's reasons for a failure, worded with changecat's options. */
#ifndef CHANGECAT_ADVICE_H
#define CHANGECAT_ADVICE_H

#include <changefile.h>

/* "" if there is none. It lives until the next call. */
const char *advice_for(const cf_error *error);

#endif
