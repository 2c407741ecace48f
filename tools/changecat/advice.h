/* The library's reasons for a failure, worded with changecat's options. */
#ifndef CHANGECAT_ADVICE_H
#define CHANGECAT_ADVICE_H

#include <changefile.h>

/* "" if there is none. It lives until the next call. */
const char *advice_for(const cf_error *error);

/* A text as one word of a shell command. It lasts until the program ends. */
const char *shell_word(const char *text);

#endif
