/* New files from old ones. Each call reads its reader to the end, and nothing must have been read from it before. */
#ifndef CHANGEFILE_HISTORY_H
#define CHANGEFILE_HISTORY_H

#include <changefile/summary.h>
#include <changefile/writer.h>

/* Zeros are the defaults. */
typedef struct cf_rewrite_options {
    cf_output output;
    size_t memory_bytes; /* past this the merge spills to files under TMPDIR; default 96 MB */
    cf_observer observer;
} cf_rewrite_options;

/* In each of these, `written` is the summary of the output. Start it with zeros, and clear it in the end. */

/* The selected changes. With operations, xids, actors or conditions in the selector, the output is a patch.
 * One file holds one epoch and one version of a selection. */
CF_API bool cf_filter(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error);

/*
 * Their net effect, as one transaction. If they begin with a snapshot or hold a reseed, that is a snapshot too. A table
 * that is stale at the end has a CF_STALE in place of its rows.
 */
CF_API bool cf_compact(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error);

/* For cf_recover: call this before adding inputs, so that a spool with missing files is no error. */
CF_API void cf_reader_take_damaged(cf_reader *reader);

/* Every transaction that is intact, with a CF_GAP for each loss. The observer is told of each. */
CF_API bool cf_recover(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error);

typedef struct cf_undo_options {
    cf_rewrite_options rewrite;
    cf_selector *selector;    /* the changes to reverse */
    const char *const *paths; /* files and spools, which are read more than once */
    size_t path_count;
    bool partial;        /* allow a selection that takes only part of a transaction */
    bool trust_rewrites; /* later rewrites kept each value; a column that one has added gets its default */
} cf_undo_options;

/* A patch that reverses the selected changes, newest first, for the tables as they are at the input's end. */
CF_API bool cf_undo(const cf_undo_options *options, cf_summary *written, cf_error *error);

/* The rows as they were before the selected updates and deletes, as far as the earlier input tells. */
typedef struct cf_old_rows cf_old_rows;

/* It reads the files and spools twice. Of `options`, the output is not used. */
CF_API cf_old_rows *cf_old_rows_find(const cf_rewrite_options *options, cf_selector *selector, const char *const *paths,
                                     size_t path_count, cf_error *error);

/*
 * Give it each change of a reader with the same selector and input. It points `*change` to one whose old row is filled
 * in, which lives until the next call. CF_DONE at the first transaction that has come since cf_old_rows_find.
 */
CF_API cf_step cf_old_rows_fill(cf_old_rows *rows, const cf_change **change, cf_error *error);
CF_API void cf_old_rows_free(cf_old_rows *rows);

typedef struct cf_prune_options {
    const char *directory;
    const char *before; /* an LSN or a time: whole batches that end at or before it go */
    bool discard;       /* only delete them, and keep no base snapshot in their place */
    bool dry_run;
    size_t memory_bytes;
    cf_observer observer;
    cf_selector *tables; /* NULL, or CF_TABLES and CF_EXCLUDE_TABLES: the other tables are stale in the base */
} cf_prune_options;

typedef struct cf_prune_result {
    uint64_t files; /* 0 if there was nothing to prune */
    uint64_t bytes;
    uint64_t last_batch;
    uint64_t base_bytes;
    cf_lsn end_lsn; /* of the last transaction that went */
    uint32_t epoch;
    cf_time time;
    uint64_t held_files;   /* old enough, but kept until the command after sealing has shipped them */
    bool finished_discard; /* it completed an earlier prune, which had been cut short on a full disk */
} cf_prune_result;

/* It may be killed at any moment, and may run beside the spool's writer. */
CF_API bool cf_prune(const cf_prune_options *options, cf_prune_result *result, cf_error *error);

#endif
