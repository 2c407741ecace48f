/* Whether the source's history, after a failover or a crash, still holds the spool's. */
#ifndef CAPTURE_TIMELINE_H
#define CAPTURE_TIMELINE_H

#include "capture/slot.h"
#include "spool/writer.h"

/* Fails, for now, if a standby is behind the spool. */
bool timeline_check_replay(const source_server *server, const spool_writer *spool, cf_error *error);

/* Takes the spool to the source's timeline, or sets `*unproven`: then the stream must repeat its last transaction. */
bool timeline_follow(source_server *server, spool_writer *spool, const slot_state *slot, bool *unproven,
                     cf_error *error);

#endif
