/*
 * The statements that make a target follow schema changes. Tables and columns are known by number on both sides, so
 * names may be swapped and reused. Apply runs the statements, or shows them as a hint; a script prints them.
 */
#ifndef SCHEMA_FOLLOW_H
#define SCHEMA_FOLLOW_H

#include "base/arena.h"
#include "base/bytes.h"
#include "base/map.h"

#include <changefile/change.h>

/* A source table as it was last seen, and what stands for it on the target. */
typedef struct known_table {
    const cf_table *table;
    uint32_t target_oid; /* 0 if nothing does */
    buffer bindings;     /* of int16_t: for each source column number, the target's, or 0; dropped ones stay */
    bool is_new;         /* created in this run, so that a namesake on the target is another table */
    bool gone;
    bool unsaved;
    struct apply_table *apply; /* apply's own */
} known_table;

int known_binding(const known_table *known, int source_number);

/* The source column number that a target column stands for, or 0. */
int known_source_of(const known_table *known, int target_number);
void known_free(void *known);

/* Whether a name is one that the follower gave to something that it kept. */
bool name_is_aside(const char *name);

typedef struct table_place {
    const char *schema;
    const char *name;
} table_place;

typedef struct schema_target {
    void *context;

    /* By place, or by OID if that is NULL. Gives a reference, or NULL if there is no such table. */
    bool (*find_table)(void *context, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error);

    /* Appends each label of an enum, terminated. */
    bool (*find_type)(void *context, const cf_type_name *type, bool *exists, buffer *labels, cf_error *error);
    bool (*find_schema)(void *context, const char *schema, bool *exists, cf_error *error);
    bool (*primary_key_name)(void *context, const cf_table *actual, buffer *name, cf_error *error);

    /* With `apart`, the statement must be committed before the open transaction goes on. */
    bool (*execute)(void *context, const char *sql, bool apart, cf_error *error);

    /* Where a source table goes. NULL for the same place. */
    table_place (*map)(void *context, const cf_table *table, int ancestor);

    /* Whether `actual` may hold rows of other source tables than this one. NULL if it never does. */
    bool (*is_shared)(void *context, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error);
    /* For a target that cannot be asked: what it now has. */
    bool (*assume_table)(void *context, const cf_table *description, cf_error *error);
    bool (*assume_type)(void *context, const cf_column *column, cf_error *error);
} schema_target;

typedef struct schema_follower {
    schema_target target;
    map known;      /* source OID to known_table */
    map claims;     /* target OID to a buffer of known_table *: those that have been bound to it, in that order */
    buffer unsaved; /* of known_table *: those that have changed, if `tracks_changes` */
    bool tracks_changes;
    bool drop;            /* really drop columns and tables */
    const buffer *events; /* those that are being followed */
    buffer sql;
    arena memory;
} schema_follower;

/* A CF_SCHEMA or CF_DROP that waits for its fellows, since they make sense only together. */
typedef struct schema_event {
    cf_op op;
    uint32_t flags;
    const cf_table *table;
    const cf_table *previous;
} schema_event;

bool schema_events_add(buffer *events, const cf_change *change, cf_error *error);
void schema_events_clear(buffer *events);

/*
 * Whether the rows of the event's table are all about to be replaced, given that those of `rewritten` are next. When a
 * column's type changes in a partitioned table, that holds for every partition.
 */
bool schema_event_is_rewritten(const schema_event *event, const cf_table *rewritten);

/* Binds the table and each of its columns, by name, to `actual`, which may be NULL. */
bool known_bind(schema_follower *f, known_table *known, const cf_table *table, const cf_table *actual, cf_error *error);
bool known_claim(schema_follower *f, known_table *known, uint32_t target_oid, cf_error *error);
void known_note_change(schema_follower *f, known_table *known);
void known_set_gone(schema_follower *f, known_table *known);

/* Another source table that the target's table stands for, or NULL. */
known_table *follower_rival(const schema_follower *f, const known_table *asking, uint32_t target_oid);

/* Whether the mapping sends a source table of another name there too. One that is gone counts if `even_gone`. */
bool follower_merges(const schema_follower *f, const cf_table *source, uint32_t target_oid, bool even_gone);
/* The entry of a table, made from `previous` and the target if this is its first event. */
known_table *follower_know(schema_follower *f, const schema_event *event, cf_error *error);
table_place follower_place(const schema_follower *f, const cf_table *table, int ancestor);

/* Follows all the events in a workable order, and binds their tables anew. */
bool follow_events(schema_follower *f, const buffer *events, cf_error *error);
void follower_free(schema_follower *f);

#endif
