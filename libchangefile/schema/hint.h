/* The statements that would mend a target, as an error's hint. */
#ifndef SCHEMA_HINT_H
#define SCHEMA_HINT_H

#include "schema/tracked.h"

/* After either, what `f` remembers is of the rehearsal, and must not be stored. */
void hint_at_events(schema_sync *f, const buffer *events, const char *encoding, cf_error *error);
void hint_at_labels(schema_sync *f, const cf_table *table, cf_error *error);

#endif
