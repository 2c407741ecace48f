/* The dropped tables that an undo brings back, with the objects that went with them. */
#ifndef HISTORY_REVIVAL_H
#define HISTORY_REVIVAL_H

#include "history/owned_sequences.h"
#include "history/recall_survey.h"

/* Zeros are none. */
typedef struct revival {
    buffer tables;  /* of revived_table */
    map revived;    /* their OIDs to their cf_table */
    buffer objects; /* of dropped_object *: all that the selected transactions dropped */
    map by_key;     /* object_key to the same */
    map changes;    /* of what those may need, to the last change_mark before which that changed */
    map created;    /* the OIDs of the tables that the selected transactions created */
    held_objects samples;
    owned_sequences owned; /* give it the rows that come back */
} revival;

/* As a recall_user's `watch`. */
bool revival_take(revival *v, change_mark last, const cf_change *change, bool is_selected, cf_error *error);

/* Whether the selected transactions both created and dropped the table, so that nothing is to be undone in it. */
bool revival_passes_over(const revival *v, uint32_t oid);
bool revival_has_table(const revival *v, uint32_t oid);

/* At the input's end. The observer is told of each object that no longer fits the schema. */
bool revival_choose(revival *v, const char *encoding, const cf_observer *observer, cf_error *error);

/* Calls `take` for each need of what comes back, other than what was dropped too. */
bool revival_give_needs(const revival *v, bool (*take)(void *, const cf_need *, cf_error *), void *context,
                        cf_error *error);

/* What creates the tables, and what sets their sequences. The changes have no source or transaction. */
bool revival_give_schema(const revival *v, change_sink sink, void *context, cf_error *error);
bool revival_give_samples(revival *v, change_sink sink, void *context, cf_error *error);

/* It can be used again afterwards. */
void revival_clear(revival *v);

#endif
