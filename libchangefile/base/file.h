/* The file operations that the library needs, each complete or an error. `name` is for messages. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/error.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Whose a file is, and who may use it. */
typedef struct file_access {
    mode_t mode;
    bool has_owner; /* without one, it is its maker's */
    uid_t owner;
    gid_t group;
} file_access;

#define PRIVATE_ACCESS ((file_access){.mode = S_IRUSR | S_IWUSR})

bool file_set_access(int fd, const file_access *access, const char *name, cf_error *error);

/* A new, empty file in place of any of that name, open for writing; -1 on failure. */
int file_create_as(const char *path, const file_access *access, cf_error *error);

/* A file that gets its name only when it is ready. */
typedef struct file_draft {
    int fd;
    char path[PATH_MAX]; /* empty while it has no name at all */
} file_draft;

/* `path` is the name that it is meant for. Close it also after a failure. */
bool draft_open(file_draft *draft, const char *path, const file_access *access, cf_error *error);

/* Sets `*taken`, and does nothing, if the name exists. Neither of these syncs the file. */
bool draft_link(file_draft *draft, const char *path, bool *taken, cf_error *error);
bool draft_replace(file_draft *draft, const char *path, cf_error *error);
void draft_close(file_draft *draft);

/* As open(2), but only for a regular file, and not through a symbolic link. `*missing` says why it failed. */
int file_open_regular(const char *path, int flags, bool *missing, cf_error *error);
/* This one follows a link to a file of the link's own owner. */
bool file_stat_regular(const char *path, struct stat *status, bool *missing, cf_error *error);

bool file_write(int fd, const void *bytes, size_t size, const char *name, cf_error *error);
bool file_write_at(int fd, const void *bytes, size_t size, uint64_t offset, const char *name, cf_error *error);

/* Fewer bytes than `size` only at the end of the file; -1 on failure. */
ssize_t file_read_at(int fd, void *bytes, size_t size, uint64_t offset, const char *name, cf_error *error);

bool file_sync(int fd, const char *name, cf_error *error);

/* Makes the creation, renaming or removal of `path` durable. */
bool file_sync_parent(const char *path, cf_error *error);
bool file_rename(const char *from, const char *to, cf_error *error);

/* A file that is already gone is no error. */
bool file_remove(const char *path, cf_error *error);

/* An unnamed file under TMPDIR that goes away when it is closed; -1 on failure. */
int file_temporary(cf_error *error);
#define TEMPORARY_FILE_NAME "a temporary file"
/* A cf_write_fn for one. The context points to its descriptor. */
bool file_write_temporary(void *fd, const void *bytes, size_t size);

/* Closes `*fd` unless it is -1, and sets it to -1. */
void file_close(int *fd);

#endif
