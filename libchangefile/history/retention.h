/* What a prune must keep: the newest history, and all that a consumer still needs. */
#ifndef HISTORY_RETENTION_H
#define HISTORY_RETENTION_H

#include "stream/sealed.h"

#include <changefile/history.h>

/* Makes the selector's end the bound that the options give. */
bool retention_set_bound(cf_selector *selector, const cf_prune_options *options, cf_error *error);

/* A spool's consumers, with the files that each holds back. Zeros are none. */
typedef struct holders {
    buffer list;
} holders;

/* Except in a dry run, the caller holds the pruner's lock. */
bool holders_find(holders *h, const char *directory, cf_error *error);

/* Give it the files that are old enough, in order. From the first that a consumer needs, it holds all. */
bool holders_need(holders *h, const sealed_ends *file);
void holders_report(const holders *h, const cf_prune_options *options);
void holders_free(holders *h);

#endif
