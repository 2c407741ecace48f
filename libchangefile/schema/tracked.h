/* What is remembered of each source table, and of what stands for it on the target. */
#ifndef SCHEMA_TRACKED_H
#define SCHEMA_TRACKED_H

#include "schema/events.h"
#include "schema/model.h"
#include "schema/objects.h"
#include "schema/pending.h"

/* A source table as it was last seen, and what stands for it on the target. */
typedef struct tracked_table {
    const cf_table *table;
    uint32_t target_oid; /* 0 if nothing does */
    buffer bindings;     /* of int16_t: for each source column number, the target's, or 0; dropped ones stay */
    bool is_new;         /* created in this run, so that a namesake on the target is another table */
    bool gone;
    bool has_left; /* it is gone only from the selection, and may come back */
    bool unsaved;
} tracked_table;

int tracked_binding(const tracked_table *tracked, int source_number);

/* The source column number that a target column stands for, or 0. */
int tracked_source_of(const tracked_table *tracked, int target_number);

typedef struct table_place {
    const char *schema;
    const char *name;
} table_place;

typedef struct schema_target {
    void *context;
    bool (*execute)(void *context, const ddl_statement *statement, cf_error *error);

    /* The rest is NULL for a target that cannot be asked. */
    object_describer *describer;
    /* Runs all of them, or else none; false only if going on one by one is of no use. */
    bool (*try_together)(void *context, const ddl_statement *first, size_t count, bool *have_run, cf_error *error);
    /* Gives a reference, or NULL if there is no such table. */
    bool (*find_table)(void *context, table_place place, const cf_table **found, cf_error *error);
    table_place (*map)(void *context, const cf_table *table, int ancestor);
    /* Whether that table may hold rows of other source tables than this one. */
    bool (*is_shared)(void *context, const cf_table *source, uint32_t target_oid, bool *shared, cf_error *error);
    /* Before any of the plan's statements. */
    bool (*approve)(void *context, const ddl_plan *plan, cf_error *error);
    /* Of a change that is not followed. The kind is NULL if no level follows it. */
    void (*pass_over)(void *context, const cf_object *object, const object_kind *kind);
} schema_target;

/* Zeros, with the target and the options set. */
typedef struct schema_sync {
    schema_target target;
    follow_options options;
    const char *encoding; /* the source's */
    map tracked;          /* source OID to tracked_table */
    map claims;     /* target OID to a buffer of tracked_table *: those that have been bound to it, in that order */
    buffer unsaved; /* of tracked_table *: those that have changed, if `tracks_changes` */
    bool tracks_changes;
    bool goes_on;            /* the target's transaction, past the source's open one; so what waits goes on waiting */
    bool joins_transactions; /* it holds several of the source's, of which one may use another's labels */
    pending_objects pending;
    target_model model;
} schema_sync;

/* Binds the table and each of its columns, by name, to `actual`, which may be NULL. */
bool tracked_bind(schema_sync *f, tracked_table *tracked, const cf_table *table, const cf_table *actual,
                  cf_error *error);
/* The same, to the table that is at its place. */
bool tracked_bind_by_name(schema_sync *f, tracked_table *tracked, const cf_table *table, cf_error *error);
bool tracked_claim(schema_sync *f, tracked_table *tracked, uint32_t target_oid, cf_error *error);
void tracked_note_change(schema_sync *f, tracked_table *tracked);
/* For the event that drops its table, or takes it out of the selection. */
void tracked_set_gone(schema_sync *f, tracked_table *tracked, const schema_event *event);
/* Whether it was kept by sync_forget_source. */
bool tracked_is_of_earlier_epoch(const tracked_table *tracked);

/* Another source table that the target's table stands for, or NULL. */
tracked_table *sync_rival(const schema_sync *f, const tracked_table *asking, uint32_t target_oid);

/* Whether the mapping sends a source table of another name there too. One that is gone counts if `even_gone`. */
bool sync_merges(const schema_sync *f, const cf_table *source, uint32_t target_oid, bool even_gone);
/* The entry of a table, made from `previous` and the target if this is its first event. */
tracked_table *sync_track(schema_sync *f, const schema_event *event, cf_error *error);
table_place sync_place(const schema_sync *f, const cf_table *table, int ancestor);

/* Refuses a schema that changes must never reach. */
bool check_target_schema(const char *schema, const cf_table *table, cf_error *error);

/*
 * For a new epoch, in which the source's OIDs mean other things. Tables that are gone, or that `keeps` takes, stay as
 * gone ones under OIDs that no table has.
 */
bool sync_forget_source(schema_sync *f, bool (*keeps)(void *context, const cf_table *table), void *context,
                        cf_error *error);
void sync_free(schema_sync *f);

#endif
