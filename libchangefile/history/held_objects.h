/* The last state of each object in a history, and the furthest sample of each sequence. */
#ifndef HISTORY_HELD_OBJECTS_H
#define HISTORY_HELD_OBJECTS_H

#include "base/map.h"
#include "codec/change.h"
#include "merge/sorter.h"

/* Zeros, with `states.space` set. */
typedef struct held_objects {
    sorter states; /* each state that an object had, by its key */
    map sequences; /* OID to held_sequence */
    buffer packed;
} held_objects;

/* Each takes a CF_OBJECT; the second also a CF_SEQUENCE. */
bool held_take_state(held_objects *h, const cf_change *change, cf_error *error);
bool held_take_sample(held_objects *h, const cf_change *change, cf_error *error);

/* Each may be called once. The changes have no table, source or transaction. */
bool held_give_states(held_objects *h, change_sink sink, void *context, cf_error *error);
/* With `only_described`, a sequence needs an object too. */
bool held_give_samples(held_objects *h, bool only_described, change_sink sink, void *context, cf_error *error);

void held_free(held_objects *h);

#endif
