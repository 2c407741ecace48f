/* A target that cannot be asked, as for a script. It is taken to have what the statements so far have given it. */
#ifndef SCHEMA_MODEL_H
#define SCHEMA_MODEL_H

#include "schema/tracked.h"

/* Zeros, with `emit` and `context` set. */
typedef struct target_model {
    void (*emit)(void *context, const char *sql, bool apart);
    void *context;

    map tables;  /* OID to cf_table */
    map by_name; /* hash of a place to the OID that last had it */
    map enums;   /* hash of a name to its labels, each terminated, in a buffer */
    map schemas; /* hashes */
} target_model;

schema_target model_interface(target_model *target);
void model_free(target_model *target);

#endif
