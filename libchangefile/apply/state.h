/* The schema "changefile" on the target, and which of its rows are this run's. */
#ifndef APPLY_STATE_H
#define APPLY_STATE_H

#include "apply/guard.h"

typedef struct target_state {
    target *target;
    schema_sync *sync;     /* whose tracked tables it holds */
    buffer keys[3];        /* the position's: system identifier, database OID and name, as text */
    buffer database_stamp; /* what the target's OIDs and column numbers are good for */
} target_state;

#define KEY_COLUMNS "system_identifier numeric, database_oid oid, name text"
#define KEY_MATCHES "(system_identifier, database_oid, name) = ($1::numeric, $2::oid, $3::text)"
#define KEY_VALUES(keys) buffer_text(&(keys)[0]), buffer_text(&(keys)[1]), buffer_text(&(keys)[2])

/* These three are for the target's open transaction. */
bool state_create(target_state *s, cf_error *error);
bool state_upgrade(target_state *s, cf_error *error);
bool state_pass_guard(target_state *s, cf_error *error);

void state_guard(guard *g, size_t tag);
/* Adds nothing unless permission was denied. Returns false. */
bool state_hint_at_grant(target_state *s, bool has_schema, cf_error *error);
void state_free(target_state *s);

#endif
