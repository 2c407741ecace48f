/* What a patch's changes do to the columns of constraints, noted in a temporary table for the check before its commit.
 */
#ifndef APPLY_JOURNAL_H
#define APPLY_JOURNAL_H

#include "apply/links.h"
#include "apply/rows.h"
#include "apply/window.h"

/* Its columns are link, constraint_oid, note, ordinal, key and vals. Where `vals` is NULL, the row will tell them. */
#define JOURNAL "pg_temp.changefile_journal"

typedef enum note {
    NOTE_NEEDS,    /* a child now has these values, or a row of a deferrable index */
    NOTE_RELEASES, /* a child had them */
    NOTE_PROVIDES, /* a parent now has them */
    NOTE_REMOVES,  /* a parent had them */
    NOTE_WITHHELD, /* a parent was to get them and was skipped, so any row that has them is another */
    NOTE_SKIPPED,  /* the change's other notes are void */
    NOTE_KINDS,
} note;

/* A link in use. Its number in the journal is its place among them all. */
typedef struct noted_link {
    struct watched_table *table;
    uint32_t constraint;
    link_side side;
    bool has_notes[NOTE_KINDS];
    bool lacks_values;
} noted_link;

typedef struct watched_table {
    uint32_t oid;
    column_numbers key;
    table_links links;
    bool is_locked;
    map numbers; /* for each constraint and side, 1 + its link's number */
} watched_table;

/* Zeros, with the first three set. */
typedef struct journal {
    target *target;
    row_writer *rows;
    bool traces; /* also note what only tells which changes depend on which */
    bool exists;
    bool has_skips;
    map tables;     /* of watched_table */
    buffer noted;   /* of noted_link */
    buffer skipped; /* of ordinals that are still to be sent */
    buffer pairs;
    buffer ordinals;
    buffer sql;
    pipeline requests;
    arena memory;
} journal;

/* All of these need the connection, in the patch's transaction. */

/* Before the changes of a group run. It sets the table's `watched`. */
bool journal_note_group(journal *j, const window *w, const group *g, cf_error *error);
bool journal_note_emptying(journal *j, bound_table *t, uint32_t ordinal, cf_error *error);
/* Before a conflict is settled by writing something other than the change says. `has_row` if it found its own. */
bool journal_note_remedy(journal *j, const window *w, const entry *e, bool has_row, cf_error *error);
/* With `withholds`, the values that the change was to give a parent are not to be taken for that parent's. */
bool journal_note_skip(journal *j, const window *w, const entry *e, bool withholds, cf_error *error);
/* Sends what is held back. After DDL, `rereads` the links. */
bool journal_complete(journal *j, bool rereads, cf_error *error);
void journal_free(journal *j);

/* NULL if the constraint is gone. */
const constraint_link *noted_link_find(const noted_link *noted);

#endif
