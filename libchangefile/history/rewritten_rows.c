/* A row stays a delete and an insert where its key has changed, or a unique value, which another row may hold
 * meanwhile. */
#include "history/rewritten_rows.h"

#include "codec/object.h"

static uint64_t column_key(uint32_t table_oid, int number)
{
    return key_of(table_oid, (uint32_t)number);
}

static bool is_same_row(const rewritten_rows *w, const cf_change *fresh)
{
    const cf_table *table = fresh->table;

    if (!w->old.table || w->old_hash != w->rows.rank || fresh->op != CF_ROW || !table_same_shape(w->old.table, table))
        return false;
    for (int i = 0; i < table->column_count; i++)
        if (!value_identical(&w->old.old_row[i], &fresh->new_row[i]) &&
            (table_key_has(table, i) || map_get(&w->unique, column_key(table->oid, table->columns[i].number))))
            return false;
    return true;
}

static bool give_old(rewritten_rows *w, cf_error *error)
{
    bool done = !w->old.table || w->give(w->context, w->mark, &w->old, error);

    w->old.table = NULL;
    return done;
}

/* A new row has the next mark, so that its delete comes before the old rows' inserts. */
static bool pair(void *context, const cf_change *change, cf_error *error)
{
    rewritten_rows *w = context;

    if (is_same_row(w, change)) {
        w->old =
            (cf_change){.op = CF_UPDATE, .table = change->table, .old_row = w->old.old_row, .new_row = change->new_row};
        return give_old(w, error);
    }
    if (!give_old(w, error))
        return false;
    if (change->op == CF_ROW)
        return w->give(w->context, w->mark + 1, change, error);
    arena_reset(&w->memory);
    w->old = (cf_change){
        .op = CF_DELETE, .table = change->table, .old_row = row_copy(&w->memory, change->table, change->old_row)};
    w->old_hash = w->rows.rank;
    return !w->memory.failed || fail_memory(error);
}

static bool finish(rewritten_rows *w, cf_error *error)
{
    const cf_table *kept = cf_table_retain(map_get(&w->rows.latest, w->oid));
    bool done = w->rows.items.count == 0 || (change_queue_replay(&w->rows, pair, w, error) && give_old(w, error));

    cf_table_release(kept);
    w->mark = w->oid = 0;
    return done;
}

bool rewritten_take(rewritten_rows *w, change_mark mark, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;

    /* Only objects tell which columns are unique. */
    bool is_old = (change->flags & CF_REWRITTEN) && table->key_count > 0 && w->recall->types.is_whole;

    if (is_old && mark != w->mark) {
        if (!finish(w, error))
            return false;
        w->mark = mark;
        w->oid = table->oid;
    }
    if (!is_old && !(change->op == CF_ROW && table->oid == w->oid))
        return w->give(w->context, mark, change, error);
    return change_queue_add(&w->rows, recall_key_hash(w->recall, table, change->old_row, change->new_row), change,
                            error);
}

static bool is_unique(const cf_object *object)
{
    const char *definition = object_trait(object, "definition");

    return object_is(object, "key") ||
           (object_is(object, "index") && definition && strstr(definition, "CREATE UNIQUE"));
}

bool rewritten_watch(rewritten_rows *w, const cf_change *change, cf_error *error)
{
    const cf_object *object = change->op == CF_OBJECT ? change->object : NULL;

    for (int i = 0; object && is_unique(object) && i < object->need_count; i++)
        if (object->needs[i].column > 0 &&
            !map_put(&w->unique, column_key(object->needs[i].oid, object->needs[i].column), w, error))
            return false;
    return change->op != CF_COMMIT || finish(w, error);
}

void rewritten_clear(rewritten_rows *w)
{
    change_queue_clear(&w->rows);
    map_free(&w->unique, NULL);
    arena_free(&w->memory);
    w->mark = w->oid = 0;
    w->old.table = NULL;
}
