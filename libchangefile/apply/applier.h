/*
 * What the parts of apply share. Changes gather in a window. A job is a stretch of one: whole source transactions, or
 * a part of a single one. A second thread runs a job's statements while the next window is read and merged.
 */
#ifndef APPLY_APPLIER_H
#define APPLY_APPLIER_H

#include "apply/mapping.h"
#include "apply/steps.h"
#include "client/catalog.h"
#include "client/connect.h"
#include "client/trust.h"
#include "merge/row.h"
#include "replay/statement.h"
#include "stream/reader.h"

#include <changefile/apply.h>

typedef struct column_facts {
    const char *fit_check; /* a query for the values, as a text array, that the column would round or cut; or NULL */
} column_facts;

typedef struct sequence_link {
    int column;
    bool descends;
    const char *schema;
    const char *name;
    const char *advance; /* the statement */
    bool touched;
    int64_t furthest;
} sequence_link;

/* A source table in one version, bound to the target's. It is replaced only when no window holds it. */
typedef struct apply_table {
    target_table target;
    const cf_table *actual;
    column_facts *facts;
    sequence_link *sequences;
    int sequence_count;

    bool key_is_unique; /* on the target */
    bool has_other_unique;
    bool fires; /* a trigger or a rule */
    bool may_truncate;
    bool checks_fit;
    bool copies_binary;
    bool writes_columns;
    map statements; /* hash of a shape to a cached_statement */
    bool holds_lifted;
    arena memory;

    /* For whoever is grouping a job's changes. */
    uint64_t grouped_in;
    size_t group;
} apply_table;

typedef struct entry {
    apply_table *table;
    const cf_value *old_row;
    const cf_value *new_row;
    uint32_t transaction; /* its index in the window */
    uint8_t op;
    uint8_t resolution; /* 1 + what was decided about its conflict, so that a second pass does not ask again */
} entry;

typedef struct window_transaction {
    cf_transaction transaction;
    uint32_t timeline;
    size_t first; /* entry */
} window_transaction;

typedef struct window {
    arena memory;
    buffer entries;
    buffer transactions;
    size_t bytes;
    size_t whole_count; /* of its transactions */
    bool fires;
} window;

typedef struct job {
    window *window;
    size_t first; /* entries */
    size_t end;
    size_t first_transaction;
    size_t transaction_count; /* that it completes */
    bool nested;              /* the target's transaction is open already */
    bool commits;
    bool planned;
    bool may_move; /* it has updates that could collide, and was not planned with moves */
    position position;
    steps plan;
    steps tail; /* sequences, the tables' state and the position */

    session *session;
    task task;
    bool succeeded;
    bool in_tail; /* its plan went through */
    outcome outcome;
} job;

/* The values of a table's kept columns, which wait in a temporary table while it is rewritten. */
typedef struct kept_columns {
    known_table *known;
    const cf_table *source;
    const cf_table *actual; /* as it was then */
} kept_columns;

typedef struct applier {
    const cf_apply_options *options;
    const cf_observer *observer;
    cf_apply_result *result;
    cf_reader *reader;
    batch first_place;
    cf_source source;
    buffer source_selection;
    buffer keys[3]; /* the position's: system identifier, database OID and name, as text */
    buffer selection;
    mapping mapping;

    session session;
    session side; /* for what must be committed at once */
    bool as_replica;
    bool has_lock_timeout; /* which holds for what would keep the target's other users waiting */
    buffer trusted_roles;
    buffer found_tables; /* of const cf_table *: what the next DDL may touch */
    trust_subject found_types;
    buffer database_stamp;    /* what the target's OIDs and column numbers are good for */
    bool began_with_snapshot; /* so every table that has sent rows is known */
    bool one_transaction;     /* on the target, for all of the input: a patch or a dry run */
    bool target_open;         /* once the jobs so far are done */
    bool has_position;
    position stored;
    bool unflushed; /* a commit may not be on disk */
    int64_t described_at;

    schema_follower follower;
    buffer events; /* of schema_event */
    buffer kept;   /* of kept_columns */
    buffer lifted; /* of apply_table * */
    map emptied;   /* target OIDs that this snapshot has been checked against */
    size_t statement_count;
    uint64_t statement_serial;

    cf_transaction transaction; /* the source's open one */
    bool in_transaction;
    bool skipping;
    window windows[2];
    window *window;
    size_t window_limit;
    job jobs[2];
    job *running;
    uint64_t group_serial;
    cf_apply_result pending; /* what the target's open transaction holds */
    bool halted;             /* after a failure: what is held must not be committed */

    shape shape;
    buffer scratch;
    buffer slots;
    steps steps;
} applier;

static inline entry *window_entry(const window *w, size_t index)
{
    return &BUFFER_ITEMS(&w->entries, entry)[index];
}

static inline window_transaction *window_transaction_at(const window *w, size_t index)
{
    return &BUFFER_ITEMS(&w->transactions, window_transaction)[index];
}

static inline cf_change entry_change(const applier *a, const window *w, const entry *e)
{
    return (cf_change){.op = e->op,
                       .source = &a->source,
                       .transaction = &window_transaction_at(w, e->transaction)->transaction,
                       .table = e->table->target.source,
                       .old_row = e->old_row,
                       .new_row = e->new_row};
}

/* In state.c: what apply keeps on the target. */
bool state_open(applier *a, cf_error *error);
void state_add_tables(applier *a, steps *s);
void state_save_event_tables(applier *a); /* at once, and if it can */
void state_add_position(applier *a, steps *s, position p);
bool state_claim_patch(applier *a, uint64_t checksum, bool *is_new, cf_error *error);

/* Whether another source, or another name, has a source table of its own that goes there. `hint` then says how to
 * forget it. */
bool state_finds_other_claim(applier *a, const cf_table *source, const cf_table *actual, bool *found, buffer *hint,
                             cf_error *error);

/* In bindings.c: a table's bindings, from a release that stored only the target's column numbers. */
bool bindings_mend(applier *a, known_table *known, cf_error *error);

/* In guard.c: all that lets the target run its own code. That runs under the target's search path. */
#define SET_TARGETS_PATH "SET LOCAL search_path TO DEFAULT"
#define SET_OWN_PATH "SET LOCAL search_path = ''"
/* Steps that lock a job's tables, and fail if these have code that we do not trust. `j` is NULL for apply's own. */
bool guard_add_steps(applier *a, steps *s, const job *j);
/* The same at once, with the error. `*stopped_at` becomes the first entry of the table. */
bool guard_job(applier *a, const job *j, size_t *stopped_at, cf_error *error);
/* Runs what is in the session's buffer, which touches the rows of one table. */
PGresult *guarded_query(applier *a, const cf_table *source, const cf_table *actual, cf_error *error);
bool guarded_run(applier *a, const cf_table *source, const cf_table *actual, cf_error *error);
/* Runs DDL on what the follower has found since the last. */
bool guarded_ddl(applier *a, const char *sql, cf_error *error);
void guard_forget_found(applier *a);

/* In catalog.c: the target, as the schema follower sees it. */
schema_target catalog_interface(applier *a);
bool catalog_find(applier *a, const cf_table *source, const cf_table **actual, bool *shared, cf_error *error);

/* In table.c. The table must exist there, with all the source's columns. */
apply_table *table_bind(applier *a, const cf_table *source, const cf_table *actual, cf_error *error);
bool table_unbind(applier *a, known_table *known, cf_error *error);
void table_free(apply_table *t);

/* In hints.c. The first adds the statements for the events that wait, and returns false. */
bool hint_at_schema(applier *a, cf_error *error);
void hint_at_labels(applier *a, const apply_table *t, cf_error *error);

/* Adds nothing unless the last statement was denied. */
void hint_at_privileges(applier *a, const cf_table *actual, cf_error *error);

/* Adds the statements that would give the column, or all if it is -1, the source's type. */
void hint_at_types(applier *a, const apply_table *t, int only_column, cf_error *error);

/* In rows.c: steps for rows. `a->shape` says which statement. */
void add_row_step(applier *a, steps *s, apply_table *t, const cf_value *old_row, const cf_value *new_row, size_t tag);

typedef struct row_pair {
    const cf_value *old_row;
    const cf_value *new_row;
} row_pair;

void add_array_step(applier *a, steps *s, apply_table *t, const row_pair *rows, size_t count, int64_t expected);
void add_copy_step(applier *a, steps *s, apply_table *t, const row_pair *rows, size_t count);
void add_fit_steps(applier *a, steps *s, const apply_table *t, const row_pair *rows, size_t count, size_t tag);

/* The steps of one change on the ordered path. */
bool add_change_steps(applier *a, steps *s, const cf_change *change, apply_table *t, size_t tag, cf_error *error);

/* Whether an update must wait in a holding table, since it may collide with another of its unordered transaction. */
bool update_is_lifted(const apply_table *t, const cf_change *change);

/* In plan.c: the fast path. False if the job must go in order. With `moves`, updates that could collide are moves. */
bool plan_job(applier *a, job *j, bool moves);

/* In ordered.c: entries one by one, in an open transaction. On failure, `*stopped_at` is the one that failed. */
bool run_ordered(applier *a, window *w, size_t first, size_t end, size_t *stopped_at, cf_error *error);

/* In conflict.c. With CF_STOP, the error is set. `decided` may be NULL. */
cf_resolution resolve_conflict(applier *a, cf_conflict_kind kind, const cf_change *change, uint8_t *decided,
                               cf_error *error);
bool blame_change(applier *a, const cf_change *change, cf_error *error);

/* In window.c. */
bool window_begin(applier *a, cf_error *error);
bool window_add(applier *a, apply_table *t, const cf_change *change, cf_error *error);
bool window_commit(applier *a, cf_error *error);

/* Commits the whole transactions that are held, and gives up any open one. */
bool flush_whole(applier *a, cf_error *error);

/* Also runs what there is of the open one, and leaves the target's transaction open. */
bool flush_all(applier *a, cf_error *error);
void windows_free(applier *a);

/* In job.c. */
bool job_submit(applier *a, window *w, size_t first_transaction, size_t end_transaction, bool completes,
                cf_error *error);

/* Waits for the running job, and replays it in order if it failed. The session is then free. */
bool job_await(applier *a, cf_error *error);
bool target_begin(applier *a, cf_error *error);
void target_rollback(applier *a);
void count_committed(applier *a);

/* In changes.c: applies what the reader has, on a session that is open. */
bool apply_changes(applier *a, cf_error *error);

/* In schema.c. `next` is the change that ends the run of events. */
bool schema_note(applier *a, const cf_change *change, cf_error *error);
bool schema_settle(applier *a, const cf_change *next, cf_error *error);
apply_table *schema_table(applier *a, const cf_change *change, cf_error *error);

/* In emptying.c: CF_TRUNCATE and CF_REPLACE. */
bool table_is_shared(applier *a, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error);
bool empty_table(applier *a, apply_table *t, const cf_change *change, cf_error *error);
bool require_empty(applier *a, const cf_table *actual, const cf_change *change, cf_error *error);
bool prepare_rewrite(applier *a, known_table *known, const cf_table *actual, bool may_truncate, const cf_change *change,
                     cf_error *error);
bool restore_kept_columns(applier *a, const known_table *only, cf_error *error); /* all, if that is NULL */

#endif
