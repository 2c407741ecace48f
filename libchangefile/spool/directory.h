/* The names in a spool's directory, and its locks. */
#ifndef SPOOL_DIRECTORY_H
#define SPOOL_DIRECTORY_H

#include "base/buffer.h"

#include <limits.h>
#include <sys/types.h>

#define OPEN_ENDING ".chg.partial"

typedef enum batch_form {
    BATCH_SEALED,
    BATCH_OPEN,
    BATCH_BASE, /* stands for all batches up to its number */
} batch_form;

typedef struct spool_path {
    char text[PATH_MAX];
} spool_path;

spool_path spool_file(const char *directory, const char *name);
spool_path batch_file(const char *directory, uint64_t number, batch_form form);

typedef struct listing {
    uint64_t base;  /* the greatest number of a base file, or 0 */
    uint64_t first; /* that, or else the least number of a sealed file */
    uint64_t last;  /* of a sealed or base file */
    uint64_t last_open;
} listing;

bool spool_list(const char *directory, listing *result, cf_error *error);

/* The bytes in its batch files. */
uint64_t spool_size(const char *directory);

/* Removes each file of the spool for which `goes`, unless it is NULL, says so. */
bool spool_sweep(const char *directory, bool (*goes)(uint64_t number, batch_form form, uint64_t limit), uint64_t limit,
                 cf_error *error);

/* Removes all the spool's files, and the directory if that leaves it empty. */
bool spool_delete(const char *directory, cf_error *error);

typedef enum spool_role { ROLE_WRITER, ROLE_PRUNER } spool_role;

/* Waits a few seconds for a killed holder. The lock lasts until the descriptor is closed. -1 on failure. */
int spool_lock(const char *directory, spool_role role, mode_t mode, const cf_observer *observer, cf_error *error);
bool spool_is_locked(const char *directory, spool_role role);

#endif
