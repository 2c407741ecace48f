/* The target's catalogs and DDL, as the schema sync sees them. */
#ifndef APPLY_CATALOG_H
#define APPLY_CATALOG_H

#include "apply/load.h"
#include "apply/mapping.h"
#include "apply/store.h"
#include "apply/unfollowed.h"

typedef struct target_catalog {
    target *target;
    position_store *store;
    mapping *mapping;
    unfollowed *unfollowed;
    const cf_transaction *transaction; /* the source's open one */
    load *load;                        /* while a clone's snapshot is loaded; otherwise NULL */
    schema_sync sync;
    object_describer describer;
    uint64_t statement_count;
} target_catalog;

/* Once the pointers are set. It must not move afterwards. */
void catalog_init(target_catalog *c);
/* Once the store has a selection, and whenever that changes. */
void catalog_note_selection(target_catalog *c);
void catalog_note_load(target_catalog *c, load *l);
void catalog_free(target_catalog *c);
/* The table that the mapping names, or NULL. `by_rule` says whether a rule sends other tables there too. */
bool catalog_find(target_catalog *c, const cf_table *source, const cf_table **actual, bool *by_rule, cf_error *error);
/* Whether that table may hold other source tables' rows. `hint`, if not NULL, is for where the stored state may be
 * wrong.
 */
bool catalog_is_shared(target_catalog *c, const cf_table *source, uint32_t target_oid, bool *shared, buffer *hint,
                       cf_error *error);

#endif
