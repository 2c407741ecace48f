/* Whose a spool's files are, and who may read them. */
#ifndef SPOOL_ACCESS_H
#define SPOOL_ACCESS_H

#include "base/file.h"

/* What new files get: that of the control file, or else of the first batch. With neither, it has no owner. */
bool access_find(const char *directory, file_access *access, cf_error *error);

/* Refuses a user who cannot make such files there. It changes nothing. */
bool access_check(const char *directory, const file_access *access, cf_error *error);

/* Lets the group into the directory, and lets it read the files that are there. */
bool access_open_to_group(const char *directory, const file_access *access, const cf_observer *observer,
                          cf_error *error);

#endif
