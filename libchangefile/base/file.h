/* The file operations that the library needs, each complete or an error. `name` is for messages. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/error.h"

#include <sys/types.h>

/* An empty file with exactly these permissions, open for writing; -1 on failure. */
int file_create(const char *path, mode_t mode, cf_error *error);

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

/* Closes `*fd` unless it is -1, and sets it to -1. */
void file_close(int *fd);

#endif
