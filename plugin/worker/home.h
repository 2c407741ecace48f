/*
 * A worker's spool as sessions see it. They share no memory, since the library need not be preloaded: file locks say
 * whether a worker runs and which process it is, the control file how far it is, and a note in the directory the rest.
 */
#ifndef PLUGIN_WORKER_HOME_H
#define PLUGIN_WORKER_HOME_H

#include "compat.h"

#include "spool/writer.h"

#include "postmaster/bgworker.h"
#include "storage/proc.h"

#define PLUGIN_NAME "pgrepack_fmt"

extern char *spool_directory_setting;
extern bool launcher_is_registered;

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
} worker_note;

/* It lives as long as the memory context in which it was found. */
typedef struct home {
    const char *name;
    const char *directory;
    control control;
    worker_note note;
    bool running;         /* its worker, or another writer */
    int worker_pid;       /* 0 if there is none */
    spool_writer *writer; /* while a session has opened it as one */
} home;

const char *spools_root(void);
List *spool_names(void);

/* Keeps two sessions from starting, stopping or dropping one spool at once. An error lets go of it too. */
void lock_name(const char *name);
void unlock_name(const char *name);

/* The name must be valid. `control.exists` says whether there is such a spool. */
home *home_find(const char *name);
void home_refresh(home *h);

/* That of a spool of this database which the user may use. */
home *home_open(FunctionCallInfo fcinfo);
void home_check_access(const home *h);
const char *name_argument(FunctionCallInfo fcinfo);

/* Makes this process the worker, or is false if there is one. The worker must never call home_refresh afterwards. */
bool home_claim(const home *h);

/* As the kernel knows it at this moment; 0 if there is none. */
int home_worker_pid(const home *h);

/* Whether this slot, which has the spool's name, is the one that was made for it. */
bool home_owns_slot(const control *c, const ReplicationSlot *slot);

bool note_write(const char *directory, const worker_note *note, cf_error *error);

/* Raises the worker's error here. */
__attribute__((noreturn)) void home_report_failure(const home *h);

/* These remove the files, and the files with their directory. They only warn of a failure, since they clean up. */
void home_empty(const char *directory);
void home_delete(const char *directory);

/* Whether it is temporary, and its session is gone. */
bool home_is_orphan(const home *h);
void home_delete_orphan(home *h);
bool home_is_of_this_session(const char *directory);

/* Sleeps for a moment, and takes interrupts. */
void home_pause(void);

/* NULL if no worker slot is free. */
BackgroundWorkerHandle *worker_launch(const home *h, bool notify);
void launcher_register(void);

#endif
