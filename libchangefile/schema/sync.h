/* Keeps a target's schema like the source's, a run of events at a time. */
#ifndef SCHEMA_SYNC_H
#define SCHEMA_SYNC_H

#include "schema/tracked.h"

/* Only samples follow a sample. */
static inline bool sync_ends_with(const schema_sync *f, const cf_change *next)
{
    return !f->goes_on && (next->op == CF_COMMIT || next->op == CF_SEQUENCE);
}

/* Whether something that has waited must be made before this change, though no events have come. */
static inline bool sync_is_due(const schema_sync *f, const cf_change *next)
{
    return f->pending.by_key.count > 0 && (sync_ends_with(f, next) || ((next->op == CF_UPDATE || next->op == CF_DELETE) &&
                                                                    map_get(&f->pending.keyless, next->table->oid)));
}

/* `next` is the change that ends the run. The tables are bound anew afterwards. */
bool sync_follow(schema_sync *f, const buffer *events, const cf_change *next, cf_error *error);

/* Adds the statements that it would run to the error's hint. What `f` remembers must not be stored afterwards. */
void sync_hint(schema_sync *f, const buffer *events, cf_error *error);

#endif
