/* Keeps a sequence that comes back ahead of its column's values. Its last sample may be older than the rows. */
#ifndef HISTORY_OWNED_SEQUENCES_H
#define HISTORY_OWNED_SEQUENCES_H

#include "history/held_objects.h"

/* Zeros are none. */
typedef struct owned_sequences {
    map by_owner; /* a table's OID to the first of a list */
} owned_sequences;

/* Takes a sequence whose owner is among `tables`, a map of OIDs to cf_table. Both must outlive it. */
bool owned_add(owned_sequences *o, const cf_object *sequence, const map *tables, cf_error *error);
void owned_note_row(owned_sequences *o, const cf_table *table, const cf_value *row);
bool owned_raise_samples(const owned_sequences *o, held_objects *samples, cf_error *error);
void owned_free(owned_sequences *o);

#endif
