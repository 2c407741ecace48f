/* Copying the selected tables into a spool, as of an exported snapshot. */
#ifndef CAPTURE_SNAPSHOT_H
#define CAPTURE_SNAPSHOT_H

#include "capture/source.h"
#include "spool/writer.h"

/* Begins the transaction that snapshot_copy ends. */
bool snapshot_import(capture_source *source, const char *exported, cf_error *error);

/* `trust` is that of cf_capture_options. Sets `*changed` if DDL slipped in, and the snapshot must be taken again. */
bool snapshot_copy(capture_source *source, spool_writer *spool, const char *trust, bool *changed, cf_error *error);

#endif
