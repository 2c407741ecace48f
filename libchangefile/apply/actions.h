/* Where triggers fire, so do the actions of foreign keys, which did their work on the source already. */
#ifndef APPLY_ACTIONS_H
#define APPLY_ACTIONS_H

#include "apply/journal.h"

/*
 * Adds requests that fail if the change would make the server delete or clear a child. The one that does leaves a row
 * in `*answer`, with words for that child.
 */
void actions_add_probes(journal *j, pipeline *s, const cf_change *change, const bound_table *t, size_t tag,
                        PGresult **answer);
/* Whether it writes columns on this side of a foreign key, or only of one that cascades. */
bool actions_assigns(const bound_table *t, const cf_change *change, link_side side, bool only_cascading);
/* Whether the server carries a parent's new values into this column. */
bool actions_cascade_into(const bound_table *t, int column);

#endif
