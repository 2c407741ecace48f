/* What hangs on an object in the catalogs, and changes with it although no invalidation message says so. */
#ifndef PLUGIN_DEPENDENTS_H
#define PLUGIN_DEPENDENTS_H

#include "serial_view.h"

/* The tables that change with a schema's name or an enum's labels. */
List *tables_changed_indirectly(serial_view *view);

/* The direct ones, which change when their parent is renamed or detached. */
List *partitions_of(Oid parent);

List *checks_of_domain(Oid domain);

/* Whether it exists, and is an ordinary or partitioned one. */
bool is_table(Oid relation);

#endif
