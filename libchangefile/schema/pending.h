/* The objects that the open transaction has changed, and whose last statements wait for its end. */
#ifndef SCHEMA_PENDING_H
#define SCHEMA_PENDING_H

#include "schema/diff.h"

/* Zeros are none. */
typedef struct pending_objects {
    map by_key;
    map by_table; /* source OID to a buffer of object_key: what is on that table */
    map keyless;  /* source OIDs of the tables whose indexes are still to come */
} pending_objects;

/* Adds the object to the diff as it stands, if it waits. Gives its entry, or NULL. */
object_diff *pending_recall(const pending_objects *waiting, schema_diff *s, object_key key);
void pending_recall_on_table(const pending_objects *waiting, schema_diff *s, uint32_t table_oid);
void pending_recall_all(const pending_objects *waiting, schema_diff *s);

/* After the diff's statements. */
bool pending_keep(pending_objects *waiting, const schema_diff *s, cf_error *error);
/* Keeps only the target's own objects. */
bool pending_forget_source(pending_objects *waiting, cf_error *error);
void pending_free(pending_objects *waiting);

#endif
