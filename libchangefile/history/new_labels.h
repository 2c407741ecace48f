/*
 * A compacted stretch is one transaction, which cannot use a label that it adds, and after it has renamed one can have
 * none added from outside either. So it begins by describing each such enum with the labels that are to come.
 */
#ifndef HISTORY_NEW_LABELS_H
#define HISTORY_NEW_LABELS_H

#include "base/map.h"
#include "codec/change.h"

/* Zeros are none. */
typedef struct new_labels {
    map enums; /* by OID */
} new_labels;

bool new_labels_take(new_labels *n, const cf_change *change, cf_error *error);
bool new_labels_give(const new_labels *n, change_sink sink, void *context, cf_error *error);
void new_labels_free(new_labels *n);

#endif
