/* A spool's control file: whose it is, and how far it is complete. It is only ever replaced whole. */
#ifndef SPOOL_CONTROL_H
#define SPOOL_CONTROL_H

#include "base/file.h"
#include "spool/ledger.h"

/* What is kept of a cf_error. Its code is 0 if there is none. */
typedef struct healing_problem {
    cf_error_code code;
    cf_reason reason;
    char message[sizeof((cf_error *)0)->message];
    char hint[1024];
    char fact[sizeof((cf_error *)0)->facts[0]];
} healing_problem;

void problem_from_error(healing_problem *problem, const cf_error *error);
void problem_to_error(const healing_problem *problem, cf_error *error);

/* The fields are those of the Control message. Its strings are in `memory`. */
typedef struct control {
    bool exists;
    cf_source source;
    uint64_t spool_id;
    cf_lsn start_lsn;
    const char *slot;
    bool ready;
    bool snapshot;
    cf_lsn complete_lsn;
    cf_time complete_time;
    uint64_t sealed_number;
    uint64_t durable_size;
    uint64_t handed_number;
    cf_lsn sealed_lsn;
    uint32_t worker_role;
    bool worker_wanted;
    bool has_command;
    int32_t command_status;
    cf_time command_failing_since;
    uint64_t sample_digest;
    cf_plugin_option *options;
    size_t option_count;
    ledger ledger;
    bool selection_is_changing;
    const char *next_selection;
    cf_lsn selection_changed_lsn;
    cf_lsn witness_lsn;
    cf_time witness_time;
    const char *publication;
    bool owns_publication;
    bool schema_is_behind;
    cf_lsn schema_lsn;
    uint64_t answered_request;
    healing_problem request_problem;
    healing_problem healing_problem;
    arena memory;
} control;

static inline bool control_has_pgoutput(const control *c)
{
    return c->publication && *c->publication;
}

/* `c` is zeros, or was read before. A missing file is no error. */
bool control_read(const char *directory, control *c, cf_error *error);
bool control_write(const char *directory, const control *c, const file_access *access, cf_error *error);
void control_free(control *c);

#endif
