/* The writer's calls for making sealed files out of an open one. */
#ifndef SPOOL_RECOVERY_H
#define SPOOL_RECOVERY_H

#include "spool/writer_state.h"

bool spool_recover(spool_writer *w, cf_error *error);

/* Writes the open file's whole transactions as a sealed file, packed anew, and removes the open file. */
bool spool_repack(spool_writer *w, cf_error *error);

#endif
