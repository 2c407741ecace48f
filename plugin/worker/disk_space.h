/* Stops the worker before it fills a disk that the server needs. */
#ifndef PLUGIN_WORKER_DISK_SPACE_H
#define PLUGIN_WORKER_DISK_SPACE_H

#include "worker/worker.h"

void check_disk_space(worker *w);

/* Before each change. */
static inline void watch_disk_space(worker *w)
{
    enum { BYTES_BETWEEN_CHECKS = 4 * 1024 * 1024 };

    if (unlikely(spool_open_file_size(w->writer) - w->checked_size > BYTES_BETWEEN_CHECKS))
        check_disk_space(w);
}

#endif
