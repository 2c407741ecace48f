/* From a run of events to the entries of a diff, as the source has them. */
#ifndef SCHEMA_GATHER_H
#define SCHEMA_GATHER_H

#include "schema/tracked.h"

/* With `keys_of`, that table's indexes are due too. The events must outlive the diff. */
bool gather_diff(schema_sync *f, schema_diff *s, const buffer *events, uint32_t keys_of, cf_error *error);

#endif
