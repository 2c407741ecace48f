/* The net effect of changes to a table with no key, whose rows are told apart only by their values. */
#ifndef MERGE_BAG_H
#define MERGE_BAG_H

#include "base/map.h"
#include "merge/merge.h"

/* Zeros, with the table set. It points into the changes' rows. */
typedef struct bag {
    const cf_table *table;
    buffer removed; /* of const cf_value * */
    buffer added;   /* of struct added_row * */
    map latest;     /* a row's hash to the last such addition that still stands */
    buffer packed;
    arena memory;
} bag;

/* Its old row must be whole. */
bool bag_add(bag *b, const cf_change *change, cf_error *error);

/* Gives a NET_DELETE for each row that was there before and is taken away, then a NET_INSERT for each that is new. */
bool bag_drain(bag *b, const merge_output *out, cf_error *error);
void bag_free(bag *b);

#endif
