/* The tables that DDL on another object changes, for which no invalidation message is sent. */
#ifndef PLUGIN_DEPENDENTS_H
#define PLUGIN_DEPENDENTS_H

#include "compat.h"

/* Those that change with a schema's name or an enum's labels. */
List *tables_changed_indirectly(const ReorderBufferTXN *txn);

/* The direct ones, which change when their parent is renamed or detached. */
List *partitions_of(Oid parent);

#endif
