/* Keeps each such table's description and reason until it is copied or gone. */
#include "stream/unhealed.h"

#include "base/error.h"
#include "codec/change.h"
#include "codec/table.h"

#include <stdlib.h>

typedef struct unhealed_table {
    const cf_table *table;
    cf_lsn marked_in;
    char reason[];
} unhealed_table;

static void free_table(void *entry)
{
    if (entry)
        cf_table_release(((unhealed_table *)entry)->table);
    free(entry);
}

bool unhealed_take(unhealed *u, const cf_change *change, cf_error *error)
{
    const cf_transaction *t = change->transaction;

    if (change->op == CF_BEGIN) {
        u->next = 0;
        if (t->flags & CF_SNAPSHOT)
            unhealed_free(u);
    }
    if (!change->table)
        return true;

    uint32_t oid = change->table->oid;
    unhealed_table *known = map_get(&u->tables, oid);
    bool marks = change->op == CF_STALE && (known || (t->flags & CF_UNORDERED));

    if (known && change->op == CF_SCHEMA)
        table_assign(&known->table, change->table);
    if (marks || change_ends_staleness(change))
        free_table(map_remove(&u->tables, oid));
    if (!marks)
        return true;
    if (!(known = map_ensure(&u->tables, oid, sizeof *known + change->content_size + 1, error)))
        return false;
    known->table = cf_table_retain(change->table);
    known->marked_in = t->end_lsn;
    memcpy(known->reason, change->content, change->content_size);
    return true;
}

const cf_change *unhealed_next(unhealed *u, const cf_change *commit)
{
    const unhealed_table *each;

    while ((commit->transaction->flags & CF_RESNAPSHOT) && (each = map_next(&u->tables, &u->next))) {
        if (each->marked_in == commit->transaction->end_lsn)
            continue;
        u->mark = (cf_change){.op = CF_STALE,
                              .source = commit->source,
                              .transaction = commit->transaction,
                              .table = each->table,
                              .content = each->reason,
                              .content_size = strlen(each->reason)};
        return &u->mark;
    }
    return NULL;
}

void unhealed_free(unhealed *u)
{
    map_free(&u->tables, free_table);
}
