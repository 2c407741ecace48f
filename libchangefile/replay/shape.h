/* Which columns a change matches and writes on its target. */
#ifndef REPLAY_SHAPE_H
#define REPLAY_SHAPE_H

#include "base/arena.h"
#include "base/bytes.h"

#include <changefile/change.h>

typedef struct target_column {
    const char *name;       /* quoted */
    const char *type;       /* its base type without a modifier; NULL if unknown */
    const char *exact_type; /* its type in full; NULL if the source's text is what it prints */
    const char *equals;     /* what goes between the column and a value */
    bool binary;            /* it takes the source's values in binary form */
    bool indexable;         /* values that print alike are equal */
    bool generated;
    bool always_identity;
} target_column;

/* Where a source table's changes go. */
typedef struct target_table {
    const cf_table *source;
    const char *name; /* quoted */
    bool partitioned;
    bool has_staged_rows;
    target_column *columns;   /* beside the source's */
    const char **own_columns; /* quoted: those that only the target has, and does not generate */
    int own_column_count;
} target_table;

/* Matches columns by name. Without `actual`, the target is taken to be like the source, but for its types. */
bool target_table_init(target_table *target, const cf_table *source, const cf_table *actual, arena *memory,
                       cf_error *error);

typedef enum statement_kind {
    STATEMENT_INSERT,
    STATEMENT_UPDATE,
    STATEMENT_DELETE,
    STATEMENT_PROBE,   /* counts the rows that match */
    STATEMENT_COMPARE, /* locks the row with the key, and tells how each other column matches */
    STATEMENT_MOVE,    /* an update as a delete and an insert, so that updates do not collide among themselves */
    STATEMENT_STAGE,   /* a move whose insert goes to the table's staging table */
    STATEMENT_SWEEP,   /* deletes many rows by all their values in one scan, which a column matched as a key narrows */
} statement_kind;

/*
 * A comparison has a field for each column, which begins with one of these, or is NULL if that is not compared. A last
 * one says whether the row has been written since the transaction began.
 */
enum {
    COMPARED_SAME = 's',
    COMPARED_DIFFERS_AS_NULL = 'n',
    COMPARED_DIFFERS = 'd' /* the start of its text follows */
};

/* How a column finds the row. */
typedef enum match { MATCH_NOT, MATCH_KEY, MATCH_EXACTLY, MATCH_NULL, MATCH_NEW_VALUE } match;

/* How it is written. With arrays, each row may have a flag that says to leave it. */
typedef enum assignment { ASSIGN_NOT, ASSIGN_VALUE, ASSIGN_UNLESS_FLAGGED } assignment;

/* All that a statement's text depends on, apart from its table and its values. */
typedef struct shape {
    statement_kind kind;
    struct {
        uint8_t match;
        uint8_t assignment;
    } columns[CF_MAX_COLUMNS];
} shape;

/* An update of a GENERATED ALWAYS identity comes out as a move. Fails if nothing says which row is meant. */
bool shape_of_change(shape *s, const target_table *target, const cf_change *change, cf_error *error);

/* Turns an update into a move, perhaps to the staging table. */
void shape_relocate(shape *s, const target_table *target, statement_kind kind);

/* Whether an update is only right if an identity column is as it was, and must otherwise be a move. */
bool shape_trusts_identity(const shape *s, const target_table *target);

typedef enum parameter_role { PARAMETER_OLD, PARAMETER_NEW, PARAMETER_FLAG } parameter_role;

/* What a parameter stands for. */
typedef struct parameter {
    int column;
    parameter_role role;
} parameter;

/* The value that an old or new parameter has in a change. */
static inline const cf_value *parameter_value(parameter s, const cf_value *old_row, const cf_value *new_row)
{
    bool from_old = s.role == PARAMETER_OLD && old_row && (old_row[s.column].cell != CF_UNCHANGED || !new_row);

    return &(from_old ? old_row : new_row)[s.column];
}

/* Text in a server's encoding, as UTF-8 that is safe for a terminal. A `quote` other than 0 goes around it. */
void append_for_people(buffer *out, const char *encoding, span text, char quote);
/* The same for the start of a value. */
void append_short_value(buffer *out, const cf_table *table, const cf_value *value, char quote);

/* The key, or else the whole old row, for a message: (id)=(7). */
void append_row_identity(buffer *out, const cf_change *change);

#endif
