/* What clone, compare and cutover share. */
#ifndef CHANGECAT_MOVING_H
#define CHANGECAT_MOVING_H

#include "options.h"

/* From the options that compare and cutover both take, with a printer of differences. */
cf_compare_options compare_options(const arguments *args);

/* Says what was compared, and on a difference what to do. */
void say_comparison(const arguments *args, const cf_compare_result *result);

void print_finding(void *context, const cf_finding *finding);

/* The option as it was given, for a command line in a hint, with a space before it and no password; or "". */
const char *connection_words(const arguments *args, option_id id, const char *flag);
/* " --trust ROLES" as it was given, or "". */
const char *trust_words(const arguments *args);

#endif
