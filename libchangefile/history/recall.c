/* Folds the history of the rows that are needed, and gives each selected change its row as it was. */
#include "history/recall.h"

#include <stdlib.h>

static bool give_marked(void *context, change_mark mark, const cf_value *before, const cf_value *after, cf_error *error)
{
    recalled_table *t = context;
    const recall_user *user = &t->recall->user;
    cf_change change = {
        .op = after ? CF_UPDATE : CF_DELETE, .table = t->rows.row_version, .old_row = before, .new_row = after};

    return t->recall->must_restart || user->give(user->context, mark, &change, error);
}

static bool give_emptied(void *context, const net_change *net, cf_error *error)
{
    recalled_table *t = context;
    const recall_user *user = &t->recall->user;
    cf_change gone = {.op = CF_DELETE,
                      .flags = t->emptied_by == CF_REPLACE ? CF_REWRITTEN : 0,
                      .table = t->rows.table,
                      .old_row = net->new_row};

    return !net->new_row || t->recall->must_restart || user->give(user->context, t->emptied_at, &gone, error);
}

static bool fail_incomplete(const recall *r, const cf_change *change, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot undo the %s of table %s: the input does not hold all its earlier rows",
         change->op == CF_REPLACE ? "rewrite" : cf_op_name(change->op), change->table->label);
    if (thinning_hides_rows(&r->thinning))
        return with_detail(error, "It leaves changes out: its selection is %s.",
                           *change->source->selection ? change->source->selection : "that of a patch");
    return with_hint(error, "That takes a spool that begins with a snapshot.");
}

static bool fail_reshaped(const cf_change *change, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot undo the rewrite of table %s: it changed the table's columns",
         change->table->label);
    return with_facts(error, CF_REASON_TABLE_DROPPED, change->table->label,
                      cf_position_label(change->source->epoch, change->transaction->commit_lsn).text);
}

static bool take_emptying(recall *r, recalled_table *t, const cf_change *change, change_mark mark, cf_error *error)
{
    if (mark && change->op == CF_REPLACE && t->reshaped_in == change->transaction->end_lsn)
        return fail_reshaped(change, error);
    if (mark && !change->table->partition_strategy && (!t->rows.complete || thinning_hides_rows(&r->thinning)))
        return fail_incomplete(r, change, error);
    t->emptied_at = mark;
    t->emptied_by = change->op;
    return (!mark ||
            (net_rows_redefine(&t->rows, change->table, error) && net_rows_drain(&t->rows, give_emptied, error))) &&
           net_rows_empty(&t->rows, error) && net_rows_redefine(&t->rows, change->table, error);
}

static bool same_columns(const cf_table *a, const cf_table *b)
{
    for (int i = 0; a->column_count == b->column_count && i < a->column_count; i++)
        if (a->columns[i].number != b->columns[i].number || !type_same(&a->columns[i].type, &b->columns[i].type))
            return false;
    return a->column_count == b->column_count;
}

static bool forget_rows(recalled_table *t, cf_error *error)
{
    t->rows.complete = false;
    return net_rows_drain(&t->rows, NULL, error);
}

static bool take_schema(recalled_table *t, const cf_change *change, cf_error *error)
{
    if (change->previous && !same_columns(change->previous, change->table))
        t->reshaped_in = change->transaction->end_lsn;
    t->rows.complete |= (change->flags & CF_CREATED) != 0;

    /* While it was out of the selection, its rows may have changed unseen. */
    return (!(change->flags & (CF_ENTERED | CF_LEFT)) || forget_rows(t, error)) &&
           net_rows_redefine(&t->rows, change->table, error);
}

static bool row_is_needed(recall *r, recalled_table *t, const cf_change *change)
{
    const cf_table *table = change->table;

    if (t->all_keys || map_get(&r->keys, recall_key_hash(r, table, change->old_row, change->new_row)))
        return true;
    if (!change_moves_key(change) || !map_get(&r->keys, recall_key_hash(r, table, change->new_row, change->old_row)))
        return false;
    if (!row_is_whole(change->new_row, table->column_count))
        r->must_restart = t->needs_all = true;
    return true;
}

static bool take_row(recall *r, recalled_table *t, const cf_change *change, change_mark mark, cf_error *error)
{
    bool has_history = t->keyed && !t->lacks_rows && !thinning_hides_writes(&r->thinning);
    bool waits = mark && has_history && change_needs_history(change);

    if (mark && !waits && !r->user.give(r->user.context, mark, change, error))
        return false;
    if (!has_history || !row_is_needed(r, t, change))
        return true;

    /* An update or delete that names no row may have been any row's. */
    if (change->table->key_count == 0 && change_needs_history(change))
        return forget_rows(t, error);
    return net_rows_add(&t->rows, change, waits ? mark : 0, error);
}

static bool forget_all(recall *r, cf_error *error)
{
    recalled_table *t;

    for (size_t at = 0; (t = map_next(&r->tables, &at));)
        if (!forget_rows(t, error))
            return false;
    return true;
}

static epoch_lsn end_of(const selected_transaction *t)
{
    return (epoch_lsn){t->epoch, t->end_lsn};
}

static epoch_lsn last_selected(const recall *r)
{
    return end_of(BUFFER_ITEMS(&r->transactions, selected_transaction) +
                  BUFFER_COUNT(&r->transactions, selected_transaction) - 1);
}

static void end_staleness(recalled_table *t)
{
    free(t->staleness);
    t->staleness = NULL;
    t->lacks_rows = false;
}

bool recall_fail_stale(const cf_change *change, const char *why, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot undo the changes of transaction %u to table %s, which was stale then",
         change->transaction->xid, change->table->label);
    with_detail(error, "Its history is incomplete, since %s.", why);
    return with_facts(error, CF_REASON_TABLE_IN_THE_WAY, number_label(change->transaction->xid).text, "");
}

/* Nothing ends staleness in format 1, so there it counts only for the rows that it concerns. */
static bool follow_staleness(const recall *r, recalled_table *t, const cf_change *change, change_mark mark,
                             cf_error *error)
{
    const char *reason =
        change->source->format >= 2 && !change->table->partition_strategy ? cf_change_staleness(change) : NULL;

    if (mark && t->staleness && r->reverses)
        return recall_fail_stale(change, t->staleness, error);
    if (change_ends_staleness(change))
        end_staleness(t);
    t->lacks_rows |= change->op == CF_STALE;
    return !reason || t->staleness || (t->staleness = strdup(reason)) || fail_memory(error);
}

/* Neither rows nor types are carried into another epoch. */
static bool take_begin(recall *r, mark_counter *counter, const cf_change *begin, cf_error *error)
{
    recalled_table *t;

    recall_begin_transaction(r, counter, begin);
    if (!recall_follow_selection(r, begin->source, error))
        return false;
    if (!transaction_is_reseed(begin->transaction))
        return true;
    for (size_t at = 0; (t = map_next(&r->tables, &at));)
        end_staleness(t);
    types_free(&r->types);
    return forget_all(r, error);
}

static bool take_rows(recall *r, recalled_table *t, const cf_change *change, change_mark mark, cf_error *error)
{
    t->rows.space = &r->rewrite->space;
    t->rows.types = &r->types;
    t->rows.output = (merge_output){t, NULL, give_marked};
    if (!follow_staleness(r, t, change, mark, error))
        return false;
    if (change->op == CF_STALE)
        return forget_rows(t, error);
    if (op_is_row(change->op))
        return take_row(r, t, change, mark, error);
    if (!t->keyed)
        return true;
    return change->op == CF_SCHEMA ? take_schema(t, change, error) : take_emptying(r, t, change, mark, error);
}

static bool take_change(recall *r, mark_counter *counter, const cf_change *change, cf_error *error)
{
    bool is_object = change->op == CF_OBJECT || change->op == CF_SEQUENCE;
    recalled_table *t = change->table && !is_object ? map_get(&r->tables, change->table->oid) : NULL;
    epoch_lsn at = {change->source->epoch, change->transaction->end_lsn};

    /* What a reseed drops was of the epoch before, and its OID may be given out again. */
    if (at.epoch < recall_transaction(r, 0)->epoch ||
        (transaction_is_reseed(change->transaction) && (change->op == CF_DROP || (is_object && !change->object))))
        return true;
    if (change->op == CF_BEGIN && !take_begin(r, counter, change, error))
        return false;
    if (t)
        recall_judge(r, t, change->table);

    change_mark mark = counter->is_inside && t && t->selected && recall_selects(r, change) ? ++counter->last : 0;
    bool is_selected = mark || (counter->is_inside && (is_object || change->op == CF_SCHEMA));

    /* The rows of a table that is brought back still need the types that went with it. */
    if (change->op == CF_OBJECT && !change->object && counter->next_transaction > 0)
        r->types.run += change->starts_run;
    else if (!types_take(&r->types, change, error))
        return false;
    if (t && !comes_before(last_selected(r), at) && !take_rows(r, t, change, mark, error))
        return false;
    if (change->op == CF_GAP && !forget_all(r, error))
        return false;
    if (op_is_row(change->op))
        return !t || !r->user.follow || r->user.follow(r->user.context, counter->last, change, is_selected, error);
    return !r->user.watch || r->user.watch(r->user.context, counter->last, change, is_selected, error);
}

/* Before the first selected transaction, only the rows with the noted keys matter. After the last, the followed. */
static const bloom_filter *find_bloom(void *context, const cf_transaction *transaction, const cf_table *table)
{
    recall *r = context;
    recalled_table *t = map_get(&r->tables, table->oid);
    epoch_lsn at = {reader_source(r->reader)->epoch, transaction->end_lsn};
    bool is_early = comes_before(at, end_of(recall_transaction(r, 0)));

    if (at.epoch < recall_transaction(r, 0)->epoch)
        return &r->blooms[BLOOM_EMPTY];

    /* A change that names no row makes its table stale. */
    if (t && is_early && r->reverses && table->key_count == 0 && table->replica_identity != 'f' && !t->staleness &&
        !(transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)))
        return NULL;
    if (!t || (is_early && (!t->keyed || thinning_hides_writes(&r->thinning))))
        return &r->blooms[BLOOM_EMPTY];
    if (comes_before(last_selected(r), at))
        return &r->blooms[t->selected && table->key_count > 0 ? BLOOM_FOLLOWED : BLOOM_EMPTY];
    recall_judge(r, t, table);
    return is_early && !t->all_keys ? r->blooms : NULL;
}

static bool read_history(recall *r, cf_selector *selector, cf_error *error)
{
    cf_reader *reader = r->reader = recall_open_input(r, selector, error);
    mark_counter counter = {0};
    cf_step step = reader ? CF_MORE : CF_FAILED;

    if (reader) {
        reader_want_all_objects(reader);
        reader_set_bloom_filters(reader, find_bloom, r);
    }
    for (const cf_change *change;
         step == CF_MORE && !r->must_restart && (step = rewrite_read(r->rewrite, reader, &change, error)) == CF_MORE;)
        if (!take_change(r, &counter, change, error))
            step = CF_FAILED;
    cf_reader_close(reader);
    if (step == CF_DONE && counter.next_transaction < BUFFER_COUNT(&r->transactions, selected_transaction))
        return fail(error, CF_ERROR_TEMPORARY, "the input changed between its two readings");
    return step != CF_FAILED && forget_all(r, error) && buffer_check(&r->key, error);
}

bool recall_rows(recall *r, cf_error *error)
{
    cf_selector all = {
        .end = {
            .given = !r->user.watch, .lsn = last_selected(r).lsn, .has_epoch = true, .epoch = last_selected(r).epoch}};
    recalled_table *t;
    bool done;

    do {
        for (size_t at = 0; (t = map_next(&r->tables, &at));) {
            table_assign(&t->judged, NULL);
            end_staleness(t);
            net_rows_free(&t->rows);
            t->rows = (net_rows){0};
        }
        types_free(&r->types);
        r->must_restart = false;
        if (r->user.start)
            r->user.start(r->user.context);
        done = read_history(r, &all, error);
    } while (done && r->must_restart);
    buffer_free(&all.description);
    return done;
}

static void free_table(void *entry)
{
    recalled_table *t = entry;

    net_rows_free(&t->rows);
    free(t->staleness);
    cf_table_release(t->judged);
    cf_table_release(t->keyed);
    free(t);
}

void recall_free(recall *r)
{
    map_free(&r->tables, free_table);
    types_free(&r->types);
    map_free(&r->keys, NULL);
    free(r->blooms);
    buffer_free(&r->transactions);
    buffer_free(&r->key);
    selector_free_part(&r->by_transaction);
    thinning_free(&r->thinning);
}
