/* Spools: directories of numbered batch files. cf_reader_add_path reads one. */
#ifndef CHANGEFILE_SPOOL_H
#define CHANGEFILE_SPOOL_H

#include <changefile/change.h>

/* An option of the output plugin, in UTF-8. */
typedef struct cf_plugin_option {
    const char *name;
    const char *value;
} cf_plugin_option;

/* As a command_status: the file that is next for the command is not there. */
enum { CF_FILE_MISSING = -1 };

typedef struct cf_spool_status {
    cf_source source; /* without its selection */
    char slot[64];
    bool writer_running;
    bool ready;            /* its slot exists, and its snapshot, if any, is complete */
    cf_lsn complete_lsn;   /* every transaction that ends at or before this is on disk */
    cf_time complete_time; /* the source's time when that was so */
    uint64_t first_batch;  /* 0 if there is no sealed file */
    uint64_t last_batch;
    uint64_t bytes;

    bool has_command; /* a command after sealing is in use, so prune keeps the files that wait for it */
    uint64_t files_waiting;
    int command_status; /* 0 unless its last run failed: the exit status, 128 plus the signal, or CF_FILE_MISSING */
    cf_time command_failing_since;

    cf_lsn pruned_from; /* no reader can go on from a position strictly between these two */
    cf_lsn pruned_to;
    uint32_t pruned_epoch;   /* of both */
    bool discard_unfinished; /* readers refuse the spool until a prune has run again */
    char directory[4096];

    uint64_t stale_count;
    bool selection_is_changing;
    cf_error healing_problem; /* why the writer cannot heal the spool by itself; its code is 0 if it can */

    char publication[64];  /* "" unless it is from pgoutput */
    bool schema_is_behind; /* there has been DDL, which comes with the next snapshot */
    cf_lsn schema_lsn;     /* where the last such snapshot ends, or 0 */
} cf_spool_status;

CF_API bool cf_spool_inspect(const char *directory, cf_spool_status *status, cf_error *error);

/* A table whose history is incomplete until a later snapshot. The texts are UTF-8, and the name is a table's label. */
typedef struct cf_stale_table {
    uint32_t oid;
    char name[320];
    char reason[512];
    cf_lsn since_lsn;
    cf_time since_time;
    bool failed; /* a snapshot could not copy it, and `reason` says why */
} cf_stale_table;

/* Calls `visit` for each, in the order of their names. */
CF_API bool cf_spool_list_stale(const char *directory, void (*visit)(void *context, const cf_stale_table *table),
                                void *context, cf_error *error);

#endif
