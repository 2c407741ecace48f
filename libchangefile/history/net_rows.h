/* One table's rows as a history leaves them, across truncates and schema changes. */
#ifndef HISTORY_NET_ROWS_H
#define HISTORY_NET_ROWS_H

#include "merge/merge.h"
#include "merge/type_history.h"

typedef struct net_rows {
    const cf_table *table;       /* the newest version */
    const cf_table *row_version; /* the version that the merge's rows have */
    run_number table_run;        /* in which `table` came */
    run_number row_run;          /* as of which the merge's rows are printed */
    bool complete;               /* the table was empty at some point, so all its rows are known */
    bool irregular;              /* as in the merge that was last drained */
    merge *merge;
    merge_output output; /* its `marked` is called whenever the merge is drained */
    sort_space *space;
    type_history *types;
} net_rows;

/* Each of these starts from zeros, with `space` and `types` set. */

/* Rows are converted only when they are next needed, since a rewrite may make that pointless. */
bool net_rows_redefine(net_rows *l, const cf_table *table, cf_error *error);
bool net_rows_add(net_rows *l, const cf_change *change, uint64_t mark, cf_error *error);

/* Whether the rows will be converted because a type has changed. That keeps only what they are, not what they were. */
bool net_rows_await_reprint(const net_rows *l);

/* Gives the net changes to `net`, which may be NULL, and forgets them. They have the shape of `table`. */
bool net_rows_drain(net_rows *l, bool (*net)(void *, const net_change *, cf_error *), cf_error *error);

/* Forgets all rows: the table is empty now. */
bool net_rows_empty(net_rows *l, cf_error *error);
void net_rows_free(net_rows *l);

#endif
