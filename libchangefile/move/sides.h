/* Which databases a move is between. */
#ifndef MOVE_SIDES_H
#define MOVE_SIDES_H

#include "capture/server.h"

/* Opens only the SQL session, and identifies the database. Disconnect it also after a failure. */
bool side_open(source_server *side, const char *connection, const char *role, const cf_observer *observer,
               cf_error *error);

/* For a slot that feeds this database, from whichever source. */
cf_label side_slot_name(const char *purpose, const source_server *fed);

/* Fails if what the directory has so far is of other databases. Sets `*omit_owners` if its clone left them out. */
bool sides_check_spool(const char *directory, const source_server *source, const source_server *target,
                       bool *omit_owners, cf_error *error);

#endif
