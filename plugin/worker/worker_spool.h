/* A worker's spool, as sessions and the worker itself find it on disk. */
#ifndef PLUGIN_WORKER_WORKER_SPOOL_H
#define PLUGIN_WORKER_WORKER_SPOOL_H

#include "compat.h"

#include "spool/writer.h"

#include "storage/proc.h"

#define PLUGIN_NAME "pgrepack_fmt"

extern char *spool_directory_setting;

typedef enum worker_phase {
    PHASE_STARTING,
    PHASE_COPYING, /* the slot exists and the tables are locked */
    PHASE_STREAMING,
} worker_phase;

/* It has a fixed size and is overwritten in place, so that even a full disk can be reported. */
typedef struct worker_note {
    int pid; /* of the worker that wrote it, which may be long gone */
    worker_phase phase;
    TimestampTz server_started;
    int session_pid; /* of a temporary spool */
    PGPROC *session;
    bool dropped;
    char from_slot[NAMEDATALEN];
    int sqlstate; /* of the last error, or 0 */
    char message[1024];
    char detail[1024];
    char hint[1024];
    /* When the worker heard of the last cut that it has made; 1 before any. A worker of release 0.1 leaves it 0. */
    int64_t cut_asked_at;
    bool needs_reseed; /* to get past the last error */
} worker_note;

/*
 * Sessions and the worker share no memory, since the library need not be preloaded: file locks say whether a worker
 * runs and which process it is, the control file how far it is, and a note in the directory the rest. This lives as
 * long as the memory context in which it was found.
 */
typedef struct worker_spool {
    const char *name;
    const char *directory;
    control control;
    worker_note note;
    bool running;         /* its worker, or another writer */
    int worker_pid;       /* 0 if there is none */
    spool_writer *writer; /* while this process has opened it as one */
} worker_spool;

const char *spools_root(void);
List *spool_names(void);

/* Keeps two sessions from starting, stopping or dropping one spool at once. An error lets go of it too. */
void lock_name(const char *name);
void unlock_name(const char *name);

/* The name must be valid. `control.exists` says whether there is such a spool. */
worker_spool *worker_spool_find(const char *name);
void worker_spool_refresh(worker_spool *spool);

/* That of a spool of this database which the user may use. */
worker_spool *worker_spool_open(FunctionCallInfo fcinfo);
void worker_spool_check_access(const worker_spool *spool);
const char *name_argument(FunctionCallInfo fcinfo);

bool worker_spool_is_of_this_database(const worker_spool *spool);
bool worker_spool_may_be_restored(const worker_spool *spool); /* it is another's, of which this may be a copy */

/* Makes this process the worker, or is false if there is one. The worker must never refresh it afterwards. */
bool worker_spool_claim(const worker_spool *spool);

/* As the kernel knows it at this moment; 0 if there is none. */
int worker_spool_worker_pid(const worker_spool *spool);

bool slot_has_our_plugin(const ReplicationSlot *slot); /* and is of this database */
__attribute__((noreturn)) void report_foreign_slot(const char *name);

/* Whether this slot, which has the spool's name, is the one that was made for it. */
bool worker_spool_owns_slot(const control *c, const ReplicationSlot *slot);

/* Opens it as its one writer, which finishes what a kill left. */
spool_writer *worker_spool_open_writer(worker_spool *spool);
void worker_spool_close_writer(worker_spool *spool);

/* Says whether the worker starts with the server, and forgets its last error. */
void worker_spool_set_wanted(worker_spool *spool, bool wanted);

/* With no worker running: drops the spool's slot. False if a slot of that name is left, since it is not the spool's. */
bool drop_own_slot(const char *name, const control *c);

void worker_spool_set_phase(worker_spool *spool, worker_phase phase);
bool note_write(const char *directory, const worker_note *note, cf_error *error);

/* Before a worker is launched. */
void worker_spool_check_slot_is_kept(const worker_spool *spool);
void require_primary(void);

void worker_spool_forget_termination(const char *directory);

/* Raises the worker's error here. */
__attribute__((noreturn)) void worker_spool_report_failure(const worker_spool *spool);

/* These remove the files, and the files with their directory. They only warn of a failure, since they clean up. */
void worker_spool_empty(const char *directory);
void worker_spool_delete(const char *directory);

/* Whether it is temporary, and its session is gone. */
bool worker_spool_is_orphan(const worker_spool *spool);
void worker_spool_delete_orphan(worker_spool *spool);
bool worker_spool_is_of_this_session(const char *directory);

/* Sleeps for a moment, and takes interrupts. */
void pause_briefly(void);

#endif
