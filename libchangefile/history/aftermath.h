/* What has become of the tables since the changes that are undone, and so how their rows read at the input's end. */
#ifndef HISTORY_AFTERMATH_H
#define HISTORY_AFTERMATH_H

#include "history/recall_survey.h"

/* It came after the changes whose marks are up to `after`; with 0, after none. */
typedef struct later_event {
    change_mark after;
    uint32_t xid;
    cf_lsn commit_lsn;
} later_event;

typedef struct table_step {
    change_mark after;
    run_number run;
    const cf_table *table;
} table_step;

typedef struct column_fate {
    later_event rewritten; /* its values may have changed */
    later_event computed;  /* it was added, with a value of its own for each row */
    cf_lsn added_in;       /* each of these is the end of a transaction */
    cf_lsn defined_in;
    cf_lsn retyped_in;
} column_fate;

typedef struct table_fate {
    const cf_table *first; /* as of the first selected change */
    const cf_table *last;
    const cf_object *object; /* its last state, or NULL */
    buffer steps;            /* of table_step: the later versions whose rows have another shape */
    map columns;             /* by number, to column_fate */
    later_event emptied;     /* by a truncate or drop that is not undone */
    later_event unseen;      /* it left the selection, or the input has a gap */
    bool is_dropped;
    bool has_successor; /* another table has had its first name */
} table_fate;

/* Zeros, with the first two set. */
typedef struct aftermath {
    recall *recall;
    bool trusts_rewrites;
    map tables;       /* OID to table_fate, for the tables of the recall */
    map names;        /* the hash of each one's first name to the same */
    map types;        /* object_key to the last state of each enum, domain, range and composite type */
    buffer type_runs; /* of table_step, with no table: the first run after a mark in which a type may have changed */
    bool missed_ddl;  /* the selection of the last transaction hides some */
    bool has_begun;   /* a selected change has come */
} aftermath;

/* As a recall_user's `watch`. */
bool aftermath_take(aftermath *a, change_mark last, const cf_change *change, bool is_selected, cf_error *error);

static inline bool came_after(const later_event *event, change_mark mark)
{
    return event->after >= mark;
}

/* Never NULL. */
const column_fate *fate_of_column(const table_fate *fate, const cf_column *column);

/* Whether the rows of the change with this mark stand as they are for those of the table's last version. */
bool aftermath_keeps_rows(const aftermath *a, const table_fate *fate, change_mark mark);

/*
 * What a column of the last version holds for a row of the change with this mark, if no rewrite has changed it. False
 * if that cannot be known.
 */
bool aftermath_carry(aftermath *a, const table_fate *fate, change_mark mark, const cf_table *from, const cf_value *row,
                     const cf_column *column, arena *memory, cf_value *cell);

/* It can be used again afterwards. */
void aftermath_clear(aftermath *a);

#endif
