/* A worker that this session launches, and may have to end. */
#ifndef PLUGIN_WORKER_OWN_WORKER_H
#define PLUGIN_WORKER_OWN_WORKER_H

#include "worker/launcher.h"

/* A temporary spool's, one whose start may yet fail, or one that stands in for a moment. */
typedef struct own_worker {
    char name[NAMEDATALEN];
    char directory[MAXPGPATH];
    BackgroundWorkerHandle *handle;
    bool made_directory; /* what this session made is all that it removes */
    bool made_files;
    bool temporary;
} own_worker;

own_worker own_worker_of(const worker_spool *spool, bool temporary);

/* Waits until it has reached that phase. False if it has ended instead. */
bool launch_own_worker(own_worker *c, worker_spool *spool, bool reseeds, worker_phase enough);

/* For PG_ENSURE_ERROR_CLEANUP, with a pointer to it. */
void end_own_worker(int code, Datum argument);

#endif
