/* Rows of a table that a look has found changed give way to a mark that it is stale. */
#include "capture/pgoutput_changes.h"

#include "codec/actor.h"

#include <stdlib.h>

#define DOUBT "DDL may have changed it"

/* pgoutput sends only an origin's name. No origin has this number. */
enum { UNNUMBERED_ORIGIN = UINT16_MAX };

static void put(pgoutput_changes *p, cf_change change)
{
    change.source = p->source;
    change.transaction = &p->giving.transaction;
    BUFFER_PUSH(&p->out, change);
}

static bool put_mark(pgoutput_changes *p, const cf_table *table, const char *why, cf_error *error)
{
    if (table->partition_strategy || map_get(&p->marked, table->oid))
        return true;
    put(p, (cf_change){.op = CF_STALE, .table = table, .content = why, .content_size = strlen(why)});
    return map_put(&p->marked, table->oid, p, error);
}

/* A transaction begins with its first change, and tells what the looks before it have found. */
static bool begin(pgoutput_changes *p, cf_error *error)
{
    const map *doubtful = &p->watch->doubtful;
    const cf_table *table;

    if (p->has_begun)
        return true;
    p->has_begun = true;
    put(p, (cf_change){.op = CF_BEGIN});
    if (!p->takes_changes || p->doubtful_marked == doubtful->count || p->giving.transaction.xid == 0)
        return true;
    p->doubtful_marked = doubtful->count;
    for (size_t at = 0; (table = map_next(doubtful, &at));)
        if (!put_mark(p, table, DOUBT, error))
            return false;
    return true;
}

static bool give_relation(pgoutput_changes *p, message_cursor *c, cf_error *error)
{
    uint32_t oid = message_32(c);
    relation_layout *layout = message_relation(c, map_get(&p->watch->known.tables, oid), error);

    free(map_remove(&p->layouts, oid));
    if (layout && map_put(&p->layouts, oid, layout, error))
        return true;
    free(layout);
    return false;
}

/* Gives NULL for a change that is left out. */
static bool find_layout(pgoutput_changes *p, message_cursor *c, cf_op op, const relation_layout **found,
                        cf_error *error)
{
    const relation_layout *layout = map_get(&p->layouts, message_32(c));

    *found = NULL;
    if (!layout || c->is_bad)
        return message_fail(c->kind, error);
    if (!layout->table || !p->takes_changes || !selector_takes_op(p->selector, op))
        return true;

    const char *why = map_get(&p->watch->doubtful, layout->table->oid) ? DOUBT
                      : op == CF_TRUNCATE                              ? NULL
                                                                       : layout->misfit;

    *found = why ? NULL : layout;
    return begin(p, error) && (!why || put_mark(p, layout->table, why, error));
}

static bool give_row(pgoutput_changes *p, message_cursor *c, cf_op op, cf_error *error)
{
    const relation_layout *layout;

    if (!find_layout(p, c, op, &layout, error))
        return false;
    if (!layout)
        return true;

    cf_change change = {.op = op, .table = layout->table};

    if (!message_rows(c, layout, &p->room, &change, error))
        return with_prefix(error, "could not read a row of table %s: ", layout->table->label);
    put(p, change);
    return true;
}

static bool give_truncate(pgoutput_changes *p, message_cursor *c, cf_error *error)
{
    uint32_t count = message_32(c);
    uint32_t flags = message_byte(c) & (CF_CASCADE | CF_RESTART_IDENTITY); /* the protocol has the same bits */

    for (const relation_layout *layout; count > 0; count--) {
        if (!find_layout(p, c, CF_TRUNCATE, &layout, error))
            return false;
        if (layout)
            put(p, (cf_change){.op = CF_TRUNCATE, .flags = flags, .table = layout->table});
    }
    return message_end(c, error);
}

static bool fail_streamed(pgoutput_changes *p, cf_error *error)
{
    p->needs_whole = true;
    return fail(error, CF_ERROR_TEMPORARY, "transaction %u must be sent whole", p->giving.transaction.xid);
}

static bool give_message(pgoutput_changes *p, message_cursor *c, cf_error *error)
{
    message_bytes(c, 1 + sizeof(cf_lsn));

    const char *prefix = message_text(c);
    span content = message_bytes(c, message_32(c));

    if (!message_end(c, error))
        return false;
    if (!p->takes_changes || !selector_takes_op(p->selector, CF_MESSAGE) || strcmp(prefix, ACTOR_MESSAGE_PREFIX) == 0)
        return true;
    /* In a block, a message does not say which subtransaction wrote it, and not every rollback is sent. */
    if (p->giving.streamed)
        return fail_streamed(p, error);
    if (!begin(p, error))
        return false;
    put(p, (cf_change){.op = CF_MESSAGE, .prefix = prefix, .content = content.data, .content_size = content.size});
    return true;
}

/*
 * The server may send no abort for a subtransaction that it had spilled before it sent it. It then also takes the
 * relations that it described there as known.
 */
static bool check_rollback(pgoutput_changes *p, char kind, uint32_t writer, bool *is_rolled_back, cf_error *error)
{
    outcome found;

    *is_rolled_back = map_get(&p->giving.streamed->rolled_back, writer) != NULL;
    if (*is_rolled_back || kind == MESSAGE_RELATION)
        return true;
    if (!watch_find_outcome(p->watch, writer, &found, error))
        return false;
    *is_rolled_back = found == OUTCOME_ABORTED;
    return found != OUTCOME_UNKNOWN || fail_streamed(p, error);
}

static bool give_one(pgoutput_changes *p, cf_error *error)
{
    message_cursor c;
    bool is_rolled_back = false;

    if (!hold_pop(&p->held, &p->giving, &c, error))
        return false;

    uint32_t writer = p->giving.streamed ? message_32(&c) : p->giving.transaction.xid;

    if (c.is_bad)
        return message_fail(c.kind, error);
    if (writer != p->giving.transaction.xid && !check_rollback(p, c.kind, writer, &is_rolled_back, error))
        return false;
    if (is_rolled_back)
        return true;
    switch (c.kind) {
    case MESSAGE_INSERT:
        return give_row(p, &c, CF_INSERT, error);
    case MESSAGE_UPDATE:
        return give_row(p, &c, CF_UPDATE, error);
    case MESSAGE_DELETE:
        return give_row(p, &c, CF_DELETE, error);
    case MESSAGE_TRUNCATE:
        return give_truncate(p, &c, error);
    case MESSAGE_LOGICAL:
        return give_message(p, &c, error);
    case MESSAGE_RELATION:
        return give_relation(p, &c, error);
    default:
        return c.kind == MESSAGE_TYPE || message_fail(c.kind, error);
    }
}

static bool take_origin(pgoutput_changes *p, cf_error *error)
{
    message_cursor c;

    if (!hold_pop(&p->held, &p->giving, &c, error))
        return false;
    message_64(&c);
    p->origin.size = 0;
    buffer_string(&p->origin, message_text(&c));
    p->giving.transaction.origin = buffer_text(&p->origin);
    p->giving.transaction.origin_id = UNNUMBERED_ORIGIN;
    return message_end(&c, error) && buffer_check(&p->origin, error);
}

static bool may_release(const pgoutput_changes *p)
{
    const held_transaction *first = hold_first(&p->held);

    return first && visibility_includes(&p->watch->seen, &first->transaction);
}

static bool release(pgoutput_changes *p, cf_error *error)
{
    cf_transaction *t = &p->giving.transaction;

    hold_take_first(&p->held, &p->giving);
    /* A first block names the origin of its first change, and DDL or a message has none. */
    if (p->giving.streamed && p->watch->seen.has_origins)
        return fail_streamed(p, error);
    map_free(&p->marked, NULL);
    p->is_giving = true;
    p->has_begun = false;
    t->flags |= p->watch->has_doubts && t->xid ? CF_INCOMPLETE : 0;
    if (p->giving.has_origin && !take_origin(p, error))
        return false;

    bool is_repeat = t->end_lsn <= p->last_lsn;

    p->takes_changes = !is_repeat && selector_takes_origin(p->selector, t->origin);
    return !is_repeat || begin(p, error);
}

cf_step changes_next(pgoutput_changes *p, const cf_change **change, cf_error *error)
{
    while (p->out_at == BUFFER_COUNT(&p->out, cf_change)) {
        p->out_at = p->out.size = 0;
        if (!p->is_giving && !may_release(p))
            return CF_DONE;
        if (p->is_giving && p->giving.message_count == 0) {
            p->is_giving = false;
            held_transaction_free(&p->giving);
            if (p->has_begun)
                put(p, (cf_change){.op = CF_COMMIT});
        } else if (!(p->is_giving ? give_one : release)(p, error)) {
            return CF_FAILED;
        }
        if (!buffer_check(&p->out, error))
            return CF_FAILED;
    }
    *change = &BUFFER_ITEMS(&p->out, cf_change)[p->out_at++];
    return CF_MORE;
}

void changes_free(pgoutput_changes *p)
{
    hold_free(&p->held);
    held_transaction_free(&p->giving);
    buffer_free(&p->origin);
    buffer_free(&p->out);
    map_free(&p->marked, NULL);
    map_free(&p->layouts, free);
    arena_free(&p->room.memory);
}
