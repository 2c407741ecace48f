/* The second reading, after recall_survey. */
#ifndef HISTORY_RECALL_H
#define HISTORY_RECALL_H

#include "history/recall_survey.h"

/* At least one transaction must have been selected. */
bool recall_rows(recall *r, cf_error *error);
bool recall_fail_stale(const cf_change *change, const char *why, cf_error *error);
void recall_free(recall *r);

#endif
