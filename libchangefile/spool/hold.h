/*
 * Another process can hold a spool's followers at a position. It locks a byte of the lock file whose place says which,
 * so the hold ends with that process. A writer makes the spool complete up to there without delay.
 */
#ifndef SPOOL_HOLD_H
#define SPOOL_HOLD_H

#include "base/error.h"

/* A descriptor for the calls below, whose hold ends when it is closed. -1 on failure. */
int hold_open(const char *directory, cf_error *error);

/* In place of any earlier hold. At 0, nothing new is applied. */
bool hold_at(int fd, cf_lsn lsn, cf_error *error);

/* Whether another descriptor has one at `from` or later, and before `to`. */
bool hold_lies_in(int fd, cf_lsn from, cf_lsn to);

#endif
