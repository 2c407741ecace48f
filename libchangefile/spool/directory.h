/* The names in a spool's directory, and its locks. */
#ifndef SPOOL_DIRECTORY_H
#define SPOOL_DIRECTORY_H

#include "base/file.h"
#include "codec/message.h"

#define CONTROL_FILE "control"
#define CONTROL_DRAFT_FILE "control.new"
#define CATALOG_FILE "catalog"
#define CATALOG_DRAFT_FILE "catalog.new"
#define LOCK_FILE "lock"
#define CLONE_FILE "clone"
#define CUTOVER_FILE "cutover"
#define REQUEST_FILE "request"
#define CONSUMER_ENDING ".consumer"
#define OPEN_ENDING ".chg.partial"

typedef enum batch_form {
    BATCH_SEALED,
    BATCH_OPEN,
    BATCH_BASE,   /* stands for all batches up to its number */
    BATCH_MARKER, /* an empty file, whose name has all that a discarding base is to say: see spool_mark_discarded */
} batch_form;

typedef struct spool_path {
    char text[PATH_MAX];
} spool_path;

spool_path spool_file(const char *directory, const char *name);
spool_path batch_file(const char *directory, uint64_t number, batch_form form);

typedef struct batch_entry {
    uint64_t number;
    batch_form form;
    const char *name;
} batch_entry;

typedef bool (*batch_visitor)(void *context, const batch_entry *entry, cf_error *error);
bool each_batch_file(const char *directory, batch_visitor visit, void *context, cf_error *error);

typedef struct listing {
    uint64_t base;  /* the greatest number of a base file or marker, or 0 */
    uint64_t first; /* that, or else the least number of a sealed file */
    uint64_t last;  /* of a sealed file, base file or marker */
    uint64_t last_open;
    batch marked; /* the place that the newest marker names */
} listing;

/* Whether a marker stands where the base file should be. */
static inline bool base_is_owed(const listing *files)
{
    return files->base > 0 && files->marked.number == files->base;
}

bool spool_list(const char *directory, listing *result, cf_error *error);

typedef struct consumer_name {
    char text[64];
} consumer_name;

/* Only a name that has passed this may be given to the other calls. */
bool consumer_check_name(const char *name, cf_error *error);
spool_path consumer_file(const char *directory, const char *name);

/* Fills an empty buffer with consumer_name, in order. */
bool spool_list_consumers(const char *directory, buffer *names, cf_error *error);

/* The bytes in its batch files. */
uint64_t spool_size(const char *directory);

/* Removes each file of the spool for which `goes`, unless it is NULL, says so. */
typedef bool (*sweep_rule)(uint64_t number, batch_form form, uint64_t limit);
bool spool_sweep(const char *directory, sweep_rule goes, uint64_t limit, cf_error *error);

/* The bytes that this would free. A file with another hard link frees none. */
uint64_t spool_sweep_gain(const char *directory, sweep_rule goes, uint64_t limit);

/* Records durably that the batches up to `place` are discarded. It takes no disk space. The caller holds a lock. */
bool spool_mark_discarded(const char *directory, const batch *place, cf_error *error);

/* Removes all the spool's files, and the directory if that leaves it empty. */
bool spool_delete(const char *directory, cf_error *error);

typedef enum spool_role { ROLE_WRITER, ROLE_PRUNER, ROLE_REQUESTER, ROLE_CLONE, ROLE_CUTOVER } spool_role;

/* Waits a few seconds for a killed holder. The lock lasts until the descriptor is closed. -1 on failure. */
int spool_lock(const char *directory, spool_role role, const file_access *access, const cf_observer *observer,
               cf_error *error);
bool spool_is_locked(const char *directory, spool_role role);

/* The same for each consumer. */
int spool_lock_consumer(const char *directory, const char *name, const file_access *access, const cf_observer *observer,
                        cf_error *error);
bool spool_consumer_is_locked(const char *directory, const char *name);

#endif
