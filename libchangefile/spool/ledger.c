/* Keeps the few changes that matter until their commit, and then enters them. */
#include "spool/ledger.h"

#include "stream/selector.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct news {
    const cf_table *table;
    bool is_gone;
    bool drops_holds; /* and its description has none that count */
    char *staleness;  /* or NULL, for a description */
} news;

static void free_held(void *columns)
{
    if (columns)
        buffer_free(columns);
    free(columns);
}

static void forget_news(ledger *l)
{
    for (size_t i = 0; i < BUFFER_COUNT(&l->news, news); i++) {
        cf_table_release(BUFFER_ITEMS(&l->news, news)[i].table);
        free(BUFFER_ITEMS(&l->news, news)[i].staleness);
    }
    buffer_free(&l->news);
    map_free(&l->news_of, NULL);
}

static bool hold(ledger *l, uint64_t column, cf_error *error)
{
    buffer *columns = map_ensure(&l->held, column >> 16, sizeof *columns, error);

    if (columns)
        BUFFER_PUSH(columns, column);
    return columns && buffer_check(columns, error);
}

/* It is cut between characters. */
static void copy_text(char *into, size_t size, span text)
{
    size_t length = text.size < size ? text.size : size - 1;

    while (length < text.size && length > 0 && (text.data[length] & 0xC0) == 0x80)
        length--;
    snprintf(into, size, "%.*s", (int)length, text.data);
}

static bool enter_staleness(ledger *l, const news *n, const cf_transaction *t, cf_error *error)
{
    cf_stale_table *stale = map_ensure(&l->stale, n->table->oid, sizeof *stale, error);

    if (stale && !stale->oid) {
        *stale = (cf_stale_table){n->table->oid, .since_lsn = t->end_lsn, .since_time = t->time,
                                  .failed = t->flags & CF_RESNAPSHOT};
        copy_text(stale->reason, sizeof stale->reason, span_of(n->staleness));
    }
    return stale != NULL;
}

/* A table that leaves the selection may come back, with the same columns. */
static bool enter(ledger *l, const news *n, const cf_transaction *t, cf_error *error)
{
    uint32_t oid = n->table->oid;

    if (n->is_gone)
        free(map_remove(&l->stale, oid));
    else if (n->staleness && !enter_staleness(l, n, t, error))
        return false;

    cf_stale_table *stale = map_get(&l->stale, oid);

    if (stale)
        copy_text(stale->name, sizeof stale->name, span_of(n->table->label));
    if (n->staleness)
        return true;
    if (n->drops_holds || n->table->excluded_count > 0)
        free_held(map_remove(&l->held, oid));
    for (int i = 0; !n->drops_holds && i < n->table->excluded_count; i++)
        if (!hold(l, held_column(oid, n->table->excluded[i]), error))
            return false;
    return true;
}

static bool commit(ledger *l, const cf_transaction *t, cf_error *error)
{
    bool done = true;
    bool is_snapshot = t->flags & (CF_SNAPSHOT | CF_RESNAPSHOT);
    bool forgets = is_snapshot && l->forgets_holds;

    if (is_snapshot)
        map_free(&l->stale, free);
    if (forgets)
        map_free(&l->held, free_held);
    for (size_t i = 0; done && i < BUFFER_COUNT(&l->news, news); i++) {
        news *n = &BUFFER_ITEMS(&l->news, news)[i];

        /* A table that leaves is described by the selection before. */
        n->drops_holds |= forgets && n->is_gone;
        done = enter(l, n, t, error);
    }
    l->forgets_holds &= !is_snapshot;
    forget_news(l);
    return done;
}

static bool is_news(const ledger *l, const cf_change *change, const char *staleness)
{
    uint32_t oid = change->table->oid;

    if (staleness)
        return !map_get(&l->news_of, oid);
    return (change->op == CF_SCHEMA || change->op == CF_DROP) &&
           (change->table->excluded_count > 0 || map_get(&l->held, oid) || map_get(&l->stale, oid) ||
            map_get(&l->news_of, oid));
}

static bool add_news(ledger *l, news n, cf_error *error)
{
    if (!buffer_reserve(&l->news, sizeof n) || (n.staleness && !(n.staleness = strdup(n.staleness))))
        return fail_memory(error);
    cf_table_retain(n.table);
    BUFFER_PUSH(&l->news, n);
    if (n.is_gone)
        map_remove(&l->news_of, n.table->oid);
    return !n.staleness || map_put(&l->news_of, n.table->oid, l, error);
}

bool ledger_take(ledger *l, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN && l->news.size > 0)
        forget_news(l);
    if (change->op == CF_COMMIT)
        return (l->news.size == 0 && !(change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT))) ||
               commit(l, change->transaction, error);
    if (!change->table)
        return true;

    const char *staleness = cf_change_staleness(change);
    news described = {.table = change->table,
                      .is_gone = change->op == CF_DROP || (change->flags & CF_LEFT),
                      .drops_holds = change->op == CF_DROP};

    return (!is_news(l, change, NULL) || add_news(l, described, error)) &&
           (!staleness || !is_news(l, change, staleness) ||
            add_news(l, (news){.table = change->table, .staleness = (char *)staleness}, error));
}

void ledger_to_message(const ledger *l, Chg__Control *message, arena *memory)
{
    const cf_stale_table *stale;
    const buffer *columns;
    buffer held = {0};

    message->stale = message_array(&chg__stale__descriptor, memory, l->stale.count);
    for (size_t at = 0; message->stale && (stale = map_next(&l->stale, &at));) {
        Chg__Stale *entry = message->stale[message->n_stale++];

        entry->oid = stale->oid;
        entry->name = field_of_text(stale->name);
        entry->reason = field_of_text(stale->reason);
        entry->since_lsn = stale->since_lsn;
        entry->since_time = stale->since_time;
        entry->failed = stale->failed;
    }
    for (size_t at = 0; (columns = map_next(&l->held, &at));)
        buffer_append(&held, columns->data, columns->size);
    message->held_columns = held.size > 0 ? arena_copy(memory, held.data, held.size) : NULL;
    message->n_held_columns = message->held_columns ? BUFFER_COUNT(&held, uint64_t) : 0;
    memory->failed |= held.failed;
    buffer_free(&held);
}

bool ledger_from_message(ledger *l, const Chg__Control *message, cf_error *error)
{
    for (size_t i = 0; i < message->n_stale; i++) {
        const Chg__Stale *entry = message->stale[i];
        cf_stale_table *stale = map_ensure(&l->stale, entry->oid, sizeof *stale, error);

        if (!stale)
            return false;
        *stale = (cf_stale_table){entry->oid, .since_lsn = entry->since_lsn, .since_time = entry->since_time,
                                  .failed = entry->failed};
        copy_text(stale->name, sizeof stale->name, field_span(entry->name));
        copy_text(stale->reason, sizeof stale->reason, field_span(entry->reason));
    }
    for (size_t i = 0; i < message->n_held_columns; i++)
        if (!hold(l, message->held_columns[i], error))
            return false;
    return true;
}

void ledger_free(ledger *l)
{
    forget_news(l);
    map_free(&l->stale, free);
    map_free(&l->held, free_held);
}
