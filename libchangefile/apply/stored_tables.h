/* changefile.tables: each source table as it was last seen, and what it is bound to. */
#ifndef APPLY_STORED_TABLES_H
#define APPLY_STORED_TABLES_H

#include "apply/state.h"

bool stored_tables_load(target_state *s, cf_error *error);
/* The requests that store those that have changed. */
void stored_tables_queue(target_state *s, pipeline *p);
/* At once, and if it can: the tables of these events as they were before them. */
void stored_tables_save(target_state *s, const buffer *events);
/* In the target's open transaction. */
bool stored_tables_forget(target_state *s, cf_error *error);
/* Whether another source, or another name, sends a table of its own there. `hint` then says how to forget that. */
bool stored_tables_find_other_claim(target_state *s, const cf_table *source, uint32_t target_oid, bool *found,
                                    buffer *hint, cf_error *error);

#endif
