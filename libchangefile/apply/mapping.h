/* The mapping: where a source table's rows go. */
#ifndef APPLY_MAPPING_H
#define APPLY_MAPPING_H

#include "base/charset.h"
#include "client/session.h"
#include "schema/tracked.h"
#include "stream/pattern.h"

typedef struct mapping {
    buffer rules; /* of map_rule */
    buffer text;  /* the rules as they are stored with a position */
    arena memory;
    charset names;
} mapping;

bool mapping_parse(mapping *m, const char *const *texts, size_t count, cf_error *error);

/* Puts the names that were typed into the session's encoding. */
bool mapping_convert(mapping *m, session *s, cf_error *error);

/* Of the table, or of its ancestor of that index if not -1. `shared` is set if other tables may go there too. */
table_place mapping_place(mapping *m, const cf_table *table, int ancestor, bool *shared);

/* Whether a source table that has not been seen could go to the same place, as when two schemas go to one. */
bool mapping_may_merge(mapping *m, const cf_table *table);
/* The first rule that has matched nothing, or NULL. */
const char *mapping_unused(const mapping *m);
void mapping_free(mapping *m);

#endif
