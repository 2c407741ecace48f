/* A snapshot's objects, and whether DDL has spoiled them or its rows. The asker runs under the snapshot. */
#ifndef SCHEMA_SNAPSHOT_OBJECTS_H
#define SCHEMA_SNAPSHOT_OBJECTS_H

#include "codec/change.h"
#include "schema/object_selection.h"
#include "schema/objects.h"

/* Zeros, with the first four or five set. All its memory hangs from the struct, so a callback may leave by longjmp. */
typedef struct snapshot_objects {
    object_describer describer;
    object_selection selection;
    change_sink sink; /* its changes lack the source and the transaction */
    void *sink_context;
    bool only_of_tables; /* only what is on the given tables, and what that needs */

    map keys; /* of what was sent, and of what that needs */
    buffer needed;
    buffer hosts; /* of object_column: tables and domains, whose own objects are still to be found */
    buffer found;
    buffer objects;
    buffer oids;
    char spoiled_by[200]; /* for the log; "" unless the snapshot must start again */
} snapshot_objects;

/* `tables` has the OIDs of the selected tables, as uint32_t. Both may set `spoiled_by`. */
bool snapshot_send_objects(snapshot_objects *s, const buffer *tables, cf_error *error);
bool snapshot_check_types(snapshot_objects *s, const buffer *tables, cf_error *error); /* after the last row */

/* What a snapshot would send now. It needs none, and does not look for DDL that spoils it. */
bool snapshot_send_unchecked(snapshot_objects *s, const buffer *tables, cf_error *error);

void snapshot_objects_free(snapshot_objects *s);

#endif
