/* The background worker that decodes WAL straight into a spool. */
#ifndef PLUGIN_WORKER_WORKER_H
#define PLUGIN_WORKER_WORKER_H

#include "producer.h"
#include "worker/locked_tables.h"
#include "worker/worker_spool.h"

#include "schema/sequences.h"

typedef struct worker {
    worker_spool *spool;
    spool_writer *writer;
    producer *producer;
    sampler sequences;
    locked_tables *locked; /* NULL unless the spool is temporary and names its tables */
} worker;

#endif
