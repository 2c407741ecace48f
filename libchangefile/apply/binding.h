/* What apply must know of a target table to write to it exactly. */
#ifndef APPLY_BINDING_H
#define APPLY_BINDING_H

#include "apply/target.h"
#include "replay/shape.h"

typedef struct sequence_link {
    int column;
    bool descends;
    table_place place;
    const char *advance; /* the statement */
} sequence_link;

/* A source table in one version, bound to the target's. It is replaced only when no window holds it. */
typedef struct bound_table {
    target_table target; /* first, so that the order of replay can hand it back */
    const cf_table *actual;
    const char **fit_checks; /* by column, or NULL: finds the values in a text array that it would round or cut */
    sequence_link *sequences;
    int sequence_count;
    int scattered_over; /* if not 0, `actual` is the parent of so many partitions, any of which may get its rows */
    bool key_is_unique; /* on the target */
    bool has_other_unique;
    const bool *in_other_unique; /* by column; NULL if such a constraint is more than the equality of source columns */
    bool may_sweep;              /* it has no key and no index, and a delete with an insert does what an update would */
    bool fires;                  /* a trigger or a rule */
    const char *mute;            /* if not NULL: the statements that keep those from firing, and that undo that */
    const char *unmute;
    bool may_truncate;
    bool checks_fit;
    bool copies_binary;
    bool writes_columns;
    bool was_batched;
    arena memory;
    map statements;                /* the row writer's, in `memory` */
    struct watched_table *watched; /* in a patch: the journal's */
    size_t group;                  /* where a window's grouping last put it */
} bound_table;

/* The table must exist there, with all the source's columns. */
bound_table *binding_create(target *on, const cf_table *source, const cf_table *actual, cf_error *error);
/* Around each write, in its transaction. */
bool binding_mute(target *on, const bound_table *t, bool mutes, cf_error *error);
/* As guarded_run, for a table that may not be bound, and with its triggers muted likewise. */
bool binding_run_muted(target *on, const cf_table *written, const cf_table *actual, bool as_replica, cf_error *error);
void binding_free(void *table);
/* Adds the statements that would give the column, or all if it is -1, the source's type. */
void binding_hint_at_types(const bound_table *t, int only_column, cf_error *error);

#endif
