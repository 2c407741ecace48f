/* The background worker that decodes WAL straight into a spool. */
#ifndef PLUGIN_WORKER_WORKER_H
#define PLUGIN_WORKER_WORKER_H

#include "producer.h"
#include "worker/locked_tables.h"
#include "worker/worker_spool.h"

#include "schema/sequences.h"
#include "spool/healer.h"

typedef struct worker {
    worker_spool *spool;
    spool_writer *writer;
    cf_source source;      /* this database */
    cf_selector *selector; /* the selection that the spool has, or is changing to */
    cf_observer observer;
    sampler sequences;
    healer healer;
    uint64 checked_size;   /* of the open file, when the free space was last looked at */
    locked_tables *locked; /* NULL unless the spool is temporary and names its tables */
} worker;

#endif
