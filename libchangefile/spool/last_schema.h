/* The schema as a spool's files leave it. */
#ifndef SPOOL_LAST_SCHEMA_H
#define SPOOL_LAST_SCHEMA_H

#include "base/map.h"
#include "codec/object.h"

/* Zeros are an empty one. */
typedef struct last_schema {
    map objects; /* by object_key */
    map tables;  /* OID to cf_table */
    map left;    /* the OIDs of those that have left the selection */
} last_schema;

/* It reads only the sealed files that have objects. */
bool last_schema_read(last_schema *s, const char *directory, cf_error *error);
bool last_schema_read_file(last_schema *s, const char *path, cf_error *error);
void last_schema_free(last_schema *s);

#endif
