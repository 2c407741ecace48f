/* Whether two printed definitions are the same code. A server does not always print the text that it was given. */
#ifndef MOVE_COMPARE_CODE_H
#define MOVE_COMPARE_CODE_H

#include <stdbool.h>

/* Across versions, one may also qualify a column or name an output where the other does not. */
bool same_code(const char *a, const char *b, bool across_versions);

#endif
