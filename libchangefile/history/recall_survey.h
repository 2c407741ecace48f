/*
 * Recalls what rows were before the selected changes, for undo and for differences. It reads the input twice: first for
 * what is selected and which rows that needs, then for those rows' history.
 */
#ifndef HISTORY_RECALL_SURVEY_H
#define HISTORY_RECALL_SURVEY_H

#include "history/net_rows.h"
#include "history/rewrite.h"
#include "history/thinning.h"

/* The place of a change among the selected ones, from 1, with its transaction's index above that. */
typedef uint64_t change_mark;

enum { TRANSACTION_SHIFT = 36 };
enum { BLOOM_NEEDED, BLOOM_EMPTY, BLOOM_FOLLOWED, BLOOM_COUNT };

/* The functions but `give` may be NULL. */
typedef struct recall_user {
    void *context;

    /* Each change of the chosen transactions, in the first reading. */
    bool (*survey)(void *context, const cf_change *change, bool is_selected, cf_error *error);

    /* Each selected change, in no order, with all that is known of its row before and after. The rows that a rewrite
     * replaces have CF_REWRITTEN. */
    bool (*give)(void *context, change_mark mark, const cf_change *change, cf_error *error);

    /*
     * All but the rows, in the second reading and to the input's end. `last` is the mark of the last selected change.
     * A CF_SCHEMA or CF_OBJECT counts as selected with its transaction.
     */
    bool (*watch)(void *context, change_mark last, const cf_change *change, bool is_selected, cf_error *error);

    /* The second reading begins, perhaps again. */
    void (*start)(void *context);

    /* The rows that `watch` leaves out, in order. Past the selection, only those with a key in BLOOM_FOLLOWED. */
    bool (*follow)(void *context, change_mark last, const cf_change *change, bool is_selected, cf_error *error);
} recall_user;

typedef struct recalled_table {
    struct recall *recall;
    const cf_table *judged; /* the version that `selected` and `all_keys` are about */
    bool selected;
    bool all_keys;

    const cf_table *keyed; /* the version whose keys were noted; NULL if no history is needed */
    bool needs_all;
    net_rows rows;
    change_mark emptied_at; /* of the truncate, rewrite or drop whose rows are being given */
    cf_op emptied_by;
    char *staleness;    /* why it is stale, or NULL */
    bool lacks_rows;    /* the input may leave out some of its changes meanwhile */
    cf_lsn reshaped_in; /* the last transaction that changed its columns */
} recalled_table;

typedef struct selected_transaction {
    cf_lsn commit_lsn;
    cf_lsn end_lsn;
    uint32_t xid;
    uint32_t epoch;
} selected_transaction;

/* Zeros, with the first six set. */
typedef struct recall {
    cf_selector *selector;
    const char *const *paths;
    size_t path_count;
    rewrite *rewrite;
    recall_user user;
    /* Without it, only what needs history is selected. With it, a truncate, rewrite or drop is a delete of each row. */
    bool reverses;

    cf_selector by_transaction; /* readers take whole ones, so that what the selection leaves out can be counted */
    thinning thinning;          /* of the file that is being read */
    bool has_thinning;
    uint32_t selection_version; /* that it is for */
    map tables;                 /* OID to recalled_table, for those with selected changes */
    type_history types;
    map keys;             /* hashes of the keys whose history is needed */
    bloom_filter *blooms; /* of the same keys, an empty one, and one that `follow` fills */
    buffer transactions;  /* of selected_transaction, in order */
    epoch_lsn surveyed_to;
    bool has_selected; /* a change, and not only the drop of an object */
    cf_reader *reader; /* of the second reading */
    bool must_restart; /* a needed row came from a key that was not */
    buffer key;
} recall;

static inline const selected_transaction *recall_transaction(const recall *r, change_mark mark)
{
    return &BUFFER_ITEMS(&r->transactions, selected_transaction)[mark >> TRANSACTION_SHIFT];
}

/* Counts the selected changes as they are read. Zeros are the beginning. */
typedef struct mark_counter {
    size_t next_transaction;
    bool is_inside; /* of a selected transaction */
    change_mark last;
} mark_counter;

void recall_begin_transaction(const recall *r, mark_counter *counter, const cf_change *begin);

/* At each CF_BEGIN. */
bool recall_follow_selection(recall *r, const cf_source *source, cf_error *error);

/* It only gives tables again, and changes nothing on the source. */
static inline bool transaction_is_later_snapshot(const cf_transaction *t)
{
    return (t->flags & CF_RESNAPSHOT) && (t->flags & (CF_SNAPSHOT | CF_UNORDERED)) != CF_UNORDERED;
}

/* Brings the entry in line with a version of its table. */
void recall_judge(recall *r, recalled_table *t, const cf_table *table);

/* Given that the selector takes its table and transaction. */
bool recall_selects(const recall *r, const cf_change *change);
uint64_t recall_key_hash(recall *r, const cf_table *table, const cf_value *row, const cf_value *other);

/* Whether the change's own rows do not tell all that was there before. */
bool change_needs_history(const cf_change *change);

/* A reader of the input. `selector` must outlive it. */
cf_reader *recall_open_input(const recall *r, cf_selector *selector, cf_error *error);

bool recall_survey(recall *r, cf_error *error);

#endif
