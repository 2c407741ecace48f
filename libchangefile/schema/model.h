/* A target that cannot be asked, as for a script: it has what the source had, and what the statements so far gave. */
#ifndef SCHEMA_MODEL_H
#define SCHEMA_MODEL_H

#include "schema/ddl.h"

/* Zeros are one that has seen nothing. It holds only what the source's previous states would not tell. */
typedef struct target_model {
    map objects; /* by the source's key */
    map lacking; /* likewise */
    map kept;    /* by name: the keys of what the source has dropped */
    map schemas;
    bool has_made_tables; /* all of them, so that it knows their columns to be plain ones in a new epoch too */
} target_model;

/* As match_target. */
void model_match(const target_model *model, schema_diff *s);
bool model_record(target_model *model, const ddl_plan *p, cf_error *error);
/* For a table that the source has had unseen. It lasts until the table is created. */
bool model_note_lacking(target_model *model, uint32_t table_oid, cf_error *error);
bool model_lacks(const target_model *model, uint32_t table_oid);
/* NULL if it is as on the source. */
const cf_object *model_table(const target_model *model, uint32_t oid);
void model_free(target_model *model);

#endif
