/* What begins and ends a table's staleness, and the errors that name it. */
#include "replay/stale.h"

#include "codec/table.h"
#include "stream/reader.h"

#include <stdio.h>
#include <stdlib.h>

static void free_entry(void *entry)
{
    if (entry)
        cf_table_release(((stale_table *)entry)->table);
    free(entry);
}

void stale_free(stale_tables *s)
{
    map_free(&s->by_oid, free_entry);
}

static bool add(stale_tables *s, const cf_change *change, cf_op op, const char *reason, cf_error *error)
{
    /* Its partitions have the rows, and each has a change of its own. */
    if (change->table->partition_strategy)
        return true;

    stale_table *stale = map_ensure(&s->by_oid, change->table->oid, sizeof *stale, error);

    if (!stale)
        return false;
    if (!stale->table) {
        stale->op = op;
        stale->since = transaction_without_texts(change->transaction);
        snprintf(stale->reason, sizeof stale->reason, "%s", reason);
    }
    table_assign(&stale->table, change->table);
    stale->has_entered |= op == CF_SCHEMA;
    stale->is_marked |= op == CF_STALE;
    return true;
}

bool stale_enter(stale_tables *s, const cf_change *change, const char *reason, cf_error *error)
{
    return add(s, change, CF_SCHEMA, reason, error);
}

static bool begin_snapshot(stale_tables *s, bool has_all_tables, cf_error *error)
{
    map before = s->by_oid;
    stale_table *stale;
    bool done = true;

    s->by_oid = (map){0};
    for (size_t at = 0; (stale = map_next(&before, &at));) {
        stale->is_marked = false;
        if (has_all_tables || !stale->has_entered || !(done &= map_put(&s->by_oid, stale->table->oid, stale, error)))
            free_entry(stale);
    }
    map_free(&before, NULL);
    return done;
}

bool stale_take(stale_tables *s, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN && transaction_is_any_snapshot(change->transaction))
        return begin_snapshot(s, change->transaction->flags & CF_SNAPSHOT, error);
    if (!change->table)
        return true;

    const char *reason = cf_change_staleness(change);
    stale_table *stale = map_get(&s->by_oid, change->table->oid);

    if (reason)
        return add(s, change, change->op, reason, error);
    if (!stale)
        return true;
    if (change_ends_staleness(change) ||
        (!stale->is_marked && (change->op == CF_REPLACE || (change->op == CF_TRUNCATE && !stale->has_entered))))
        free_entry(map_remove(&s->by_oid, change->table->oid));
    else
        table_assign(&stale->table, change->table);
    return true;
}

bool stale_rows_may_not_fit(const stale_tables *s, const cf_table *before, const cf_table *now)
{
    return stale_has(s, now) && before && now->ancestor_count > 0 && !table_same_parent(before, now);
}

const stale_table *stale_oldest(const stale_tables *s)
{
    const stale_table *oldest = NULL;
    const stale_table *stale;

    for (size_t at = 0; (stale = map_next(&s->by_oid, &at));)
        if (!oldest || stale->since.end_lsn < oldest->since.end_lsn)
            oldest = stale;
    return oldest;
}

cf_change stale_cause(const stale_table *stale)
{
    return (cf_change){.op = stale->op,
                       .flags = stale->op == CF_SCHEMA ? CF_ENTERED : 0,
                       .transaction = &stale->since,
                       .table = stale->table,
                       .content = stale->reason};
}

bool input_can_heal(const cf_reader *reader)
{
    return reader_place(reader)->number > 0;
}

static cf_label xid_to_blame(const cf_transaction *t)
{
    return t->xid && !(t->flags & CF_UNORDERED) ? number_label(t->xid) : (cf_label){""};
}

bool fail_incomplete(const cf_change *change, cf_error *error)
{
    if (op_is_row(change->op))
        return fail_no_identity(change, error);
    fail(error, CF_ERROR_REFUSED, "cannot replay table %s, whose history is incomplete from %s on: %s",
         change->table->label, cf_lsn_label(change->transaction->end_lsn).text, cf_change_staleness(change));
    return with_facts(error, CF_REASON_TABLE_IN_THE_WAY, xid_to_blame(change->transaction).text, "");
}

bool fail_until_healed(const stale_tables *s, const cf_reader *reader, cf_error *error)
{
    enum { MOST_DETAILS = 5 };
    const stale_table *oldest = stale_oldest(s);
    const stale_table *stale;
    char names[sizeof error->facts[0]];
    size_t size = (size_t)snprintf(names, sizeof names, "%s", oldest->table->label);
    size_t others = 0;

    fail(error, CF_ERROR_TEMPORARY, "the input ends while table %s is stale: %s", oldest->table->label, oldest->reason);
    with_detail(error, "It has been since %s, %s. What follows can be replayed only with a later snapshot of it.",
                reader_label(reader, reader_source(reader)->epoch, oldest->since.end_lsn).text,
                cf_time_label(oldest->since.time).text);
    for (size_t at = 0; (stale = map_next(&s->by_oid, &at));) {
        if (stale == oldest)
            continue;
        if (others++ < MOST_DETAILS)
            with_detail(error, "Table %s is stale too: %s.", stale->table->label, stale->reason);
        if (size + 1 + strlen(stale->table->label) < sizeof names)
            size += (size_t)snprintf(names + size, sizeof names - size, ",%s", stale->table->label);
    }
    if (others > MOST_DETAILS)
        with_detail(error, "So are %zu more.", others - MOST_DETAILS);
    if (op_is_row(oldest->op))
        with_hint(error, "To keep this from happening again, give it a primary key or REPLICA IDENTITY FULL.");
    return with_facts(error, reader_is_past_end(reader) ? CF_REASON_END_IN_STRETCH : CF_REASON_STALE_TABLE, names,
                      op_is_row(oldest->op) ? xid_to_blame(&oldest->since).text : "");
}
