/* Decides what to note of each change, and sends it as arrays. */
#include "apply/journal.h"

#include "apply/guard.h"
#include "codec/value.h"
#include "merge/row.h"

#include <stdlib.h>
#include <xxhash.h>

/* Where a note's values come from. */
typedef enum source { FROM_NOWHERE, FROM_CHANGE, FROM_ROW } source;

static bool create(journal *j, cf_error *error)
{
    session *s = &j->target->session;

    if (j->exists)
        return true;
    j->exists = session_run(s,
                            "CREATE TABLE " JOURNAL " (link int4, constraint_oid oid, note int4, ordinal int8,"
                            " key text[], vals text[] COLLATE \"C\") ON COMMIT DROP",
                            error);
    if (!j->exists && error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        target_hint_at_temporary(j->target, error);
    return j->exists || with_prefix(error, "could not prepare to check the patch's constraints: ");
}

static bool watch(journal *j, bound_table *t, cf_error *error)
{
    const cf_table *source = t->target.source;

    if (t->watched)
        return true;

    int *key = arena_zeroed(&j->memory, (size_t)source->key_count + 1, sizeof *key);

    if (!key)
        return fail_memory(error);
    for (int i = 0; i < source->key_count; i++)
        key[i] = t->actual->columns[cf_table_find_column(t->actual, source->columns[source->key[i]].name)].number;

    uint64_t identity = XXH3_64bits_withSeed(key, (size_t)source->key_count * sizeof *key, t->actual->oid);
    watched_table *w = map_ensure(&j->tables, identity, sizeof *w, error);

    if (!w)
        return false;
    w->oid = t->actual->oid;
    w->key = (column_numbers){key, source->key_count};
    t->watched = w;
    return links_read(j->target, t->actual, w->key, &j->memory, &w->links, error) &&
           (w->links.count == 0 || create(j, error));
}

const constraint_link *noted_link_find(const noted_link *noted)
{
    const table_links *links = &noted->table->links;

    for (const constraint_link *l = links->items; l < links->items + links->count; l++)
        if (l->constraint == noted->constraint && l->side == noted->side)
            return l;
    return NULL;
}

/* Begins the statement, up to the ordinal. A failure shows in the requests. */
static void begin_note(journal *j, watched_table *w, const constraint_link *l, note kind, bool lacks_values)
{
    size_t count = BUFFER_COUNT(&j->noted, noted_link);
    cf_error ignored;
    size_t *number = map_ensure(&w->numbers, (uint64_t)l->constraint << 8 | l->side, sizeof *number, &ignored);

    buffer_reset(&j->sql);
    if (number && !*number) {
        buffer_append(&j->noted, &(noted_link){.table = w, .constraint = l->constraint, .side = l->side},
                      sizeof(noted_link));
        *number = count + 1;
    }
    if ((j->requests.memory.failed |= !number || j->noted.failed))
        return;

    noted_link *noted = &BUFFER_ITEMS(&j->noted, noted_link)[*number - 1];

    noted->has_notes[kind] = true;
    noted->lacks_values |= lacks_values;
    buffer_printf(&j->sql, "INSERT INTO " JOURNAL " SELECT %zu, %u, %d, ", *number - 1, l->constraint, kind);
}

static request *end_note(journal *j, int parameter_count)
{
    request *rq = pipeline_add(&j->requests, buffer_text(&j->sql), parameter_count, ANY_COUNT);

    j->requests.memory.failed |= j->sql.failed || j->pairs.failed || j->ordinals.failed;
    return rq;
}

static void note_all_rows(journal *j, const bound_table *t, const constraint_link *l, note kind, uint32_t ordinal)
{
    begin_note(j, t->watched, l, kind, false);
    buffer_printf(&j->sql, "%u, NULL, %s FROM %s t", ordinal, l->values, l->own_relation);
    end_note(j, 0);
}

static void append_array_of_parameters(buffer *sql, int first, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(sql, "%spg_catalog.unnest($%d::pg_catalog.text[])", i ? ", " : "ARRAY[", first + i + 1);
    buffer_string(sql, count ? "]" : "NULL::pg_catalog.text[]");
}

static bool is_after(note kind)
{
    return kind != NOTE_RELEASES && kind != NOTE_REMOVES;
}

/* The first row of a pair has the values, and the second any that it lacks. */
static void gather(journal *j, const entry *e, note kind)
{
    row_pair pair = is_after(kind) ? (row_pair){e->new_row, e->old_row} : (row_pair){e->old_row, e->new_row};

    BUFFER_PUSH(&j->pairs, pair);
    buffer_char(&j->ordinals, j->ordinals.size ? ',' : '{');
    append_integer(&j->ordinals, e->ordinal);
}

/* Old values that the changes do not tell are read now, and new ones at the check. */
static void note_gathered(journal *j, const bound_table *t, const constraint_link *l, note kind, source from)
{
    const cf_table *table = t->target.source;
    size_t count = BUFFER_COUNT(&j->pairs, row_pair);
    bool reads_row = from == FROM_ROW && !is_after(kind);
    int key_count = from == FROM_ROW || kind == NOTE_NEEDS ? table->key_count : 0;
    int value_count = from == FROM_CHANGE ? l->columns.count : 0;

    if (count == 0)
        return;
    begin_note(j, t->watched, l, kind, from == FROM_ROW && !reads_row);
    if (reads_row && key_count == 0)
        buffer_printf(&j->sql, "j.ordinal, NULL, %s FROM %s t,", l->values, l->own_relation);
    else if (reads_row)
        buffer_printf(&j->sql, "j.ordinal, NULL, (SELECT %s FROM %s t WHERE %s LIMIT 1 FOR NO KEY UPDATE) FROM",
                      l->values, l->own_relation, t->watched->links.finds_row);
    else
        buffer_string(&j->sql, "* FROM");
    buffer_string(&j->sql, " (SELECT pg_catalog.unnest($1::pg_catalog.int8[]), ");
    append_array_of_parameters(&j->sql, 1, key_count);
    buffer_string(&j->sql, ", ");
    append_array_of_parameters(&j->sql, 1 + key_count, value_count);
    buffer_string(&j->sql, ") j(ordinal, key, vals)");
    buffer_char(&j->ordinals, '}');
    buffer_text(&j->ordinals);

    request *rq = end_note(j, 1 + key_count + value_count);

    request_set(rq, 0, pipeline_keep(&j->requests, &j->ordinals), false);
    for (int i = 0; i < key_count + value_count; i++) {
        int column = i < key_count ? table->key[i] : link_source_column(t, l->columns.items[i - key_count]);

        request_set(rq, 1 + i,
                    rows_text_array(j->rows, &j->requests, t, column, BUFFER_ITEMS(&j->pairs, row_pair), count), true);
    }
    j->pairs.size = 0;
}

static note note_of(const constraint_link *l, bool after)
{
    if (l->side == LINK_PARENT)
        return after ? NOTE_PROVIDES : NOTE_REMOVES;
    return after ? NOTE_NEEDS : NOTE_RELEASES;
}

static bool is_checked(note kind)
{
    return kind == NOTE_NEEDS || kind == NOTE_REMOVES;
}

static source source_of(const journal *j, const bound_table *t, const constraint_link *l, const cf_change *change,
                        note kind)
{
    bool after = is_after(kind);
    bool may_be_rewritten = t->fires && j->target->as_replica;

    if (change->op == CF_UPDATE) {
        bool is_assigned = link_is_assigned(l, t, change);

        /* A row that moves can no longer be found by the key in its earlier notes. */
        if (is_checked(kind) ? !is_assigned && !may_be_rewritten && !change_moves_key(change)
                             : !is_assigned || !(change->transaction->flags & CF_GUARDED))
            return FROM_NOWHERE;
    } else if (after == (change->op == CF_DELETE)) {
        return FROM_NOWHERE;
    }
    return link_is_known(l, t, change, after) && !(after && may_be_rewritten) ? FROM_CHANGE : FROM_ROW;
}

static void begin_requests(journal *j)
{
    pipeline_reset(&j->requests);
    pipeline_add(&j->requests, SET_TARGETS_PATH, 0, ANY_COUNT);
}

static bool has_requests(const journal *j)
{
    return BUFFER_COUNT(&j->requests.list, request) != 1 || j->requests.memory.failed;
}

static bool send_requests(journal *j, cf_error *error)
{
    outcome out;

    if (!has_requests(j))
        return true;
    pipeline_add(&j->requests, SET_OWN_PATH, 0, ANY_COUNT);

    bool done = pipeline_run(&j->requests, j->target, &out);

    pipeline_reset(&j->requests);
    if (!done)
        *error = out.error;
    return done;
}

static bool send_guarded(journal *j, const bound_table *t, cf_error *error)
{
    guard g = {0};

    if (!has_requests(j))
        return true;
    guard_add_table(&g, t->target.source, t->actual, 0);
    if (guard_pass(&g, j->target, NULL, error) && send_requests(j, error))
        return true;
    target_hint_at_privileges(j->target, t->actual, error);
    return false;
}

/* No query sees a value that another transaction has yet to commit, and the server does not look again for a replica.
 */
static bool keep_out_writers(journal *j, const bound_table *t, cf_error *error)
{
    if (t->watched->is_locked || !j->target->as_replica || j->target->options->dry_run)
        return true;
    t->watched->is_locked = true;
    buffer_printf(&j->target->session.sql, "LOCK TABLE %s%s IN SHARE ROW EXCLUSIVE MODE",
                  t->target.partitioned ? "" : "ONLY ", t->target.name);
    if (guarded_lock(j->target, error))
        return true;
    target_hint_at_privileges(j->target, t->actual, error);
    return false;
}

static bool send_skipped(journal *j, cf_error *error)
{
    if (j->skipped.size == 0)
        return true;
    buffer_char(&j->skipped, '}');
    buffer_text(&j->skipped);

    PGresult *result = buffer_check(&j->skipped, error)
                           ? session_query(&j->target->session, error,
                                           "INSERT INTO " JOURNAL " (note, ordinal) SELECT $1, unnest($2::int8[])",
                                           number_label(NOTE_SKIPPED).text, j->skipped.data, NULL)
                           : NULL;

    j->skipped.size = 0;
    PQclear(result);
    return result != NULL;
}

/* Returns whether any change had something to note. */
static bool note_entries(journal *j, const window *w, const group *g, const constraint_link *l, note kind)
{
    size_t noted = 0;

    for (source from = FROM_CHANGE; from <= FROM_ROW && noted < g->count; from++) {
        for (size_t i = 0; i < g->count; i++) {
            const entry *e = window_entry(w, g->entries[i]);
            cf_change change = entry_change(w, e);

            if (source_of(j, g->table, l, &change, kind) == from)
                gather(j, e, kind);
        }
        noted += BUFFER_COUNT(&j->pairs, row_pair);
        note_gathered(j, g->table, l, kind, from);
    }
    return noted > 0;
}

bool journal_note_group(journal *j, const window *w, const group *g, cf_error *error)
{
    bound_table *t = g->table;

    if (!send_skipped(j, error) || !watch(j, t, error))
        return false;
    for (const constraint_link *l = t->watched->links.items; l < t->watched->links.items + t->watched->links.count;
         l++) {
        bool after = l->side != LINK_PARENT;

        /* Where triggers fire, its children may be looked for before the check. */
        if (!after && j->target->options->fire_triggers && !link_guard_other(l, j->target, error)) {
            link_hint_at_privileges(l, j->target, error);
            return false;
        }
        begin_requests(j);
        if (note_entries(j, w, g, l, note_of(l, after)) && l->side == LINK_UNIQUE && !keep_out_writers(j, t, error))
            return false;
        if (j->traces && l->side != LINK_UNIQUE)
            note_entries(j, w, g, l, note_of(l, !after));
        if (!send_guarded(j, t, error))
            return false;
    }
    return true;
}

bool journal_note_emptying(journal *j, bound_table *t, uint32_t ordinal, cf_error *error)
{
    if (!watch(j, t, error))
        return false;
    begin_requests(j);
    for (int i = 0; i < t->watched->links.count; i++) {
        if (t->watched->links.items[i].side != LINK_PARENT)
            continue;
        /* So that no row comes between the note and the emptying. */
        if (!keep_out_writers(j, t, error))
            return false;
        note_all_rows(j, t, &t->watched->links.items[i], NOTE_REMOVES, ordinal);
    }
    return send_guarded(j, t, error);
}

bool journal_note_remedy(journal *j, const window *w, const entry *e, bool has_row, cf_error *error)
{
    const bound_table *t = e->table;
    entry displaced = {.old_row = e->new_row, .new_row = e->old_row, .ordinal = e->ordinal};
    cf_change change = entry_change(w, e);
    bool may_collide = false;

    begin_requests(j);
    for (const constraint_link *l = t->watched->links.items; l < t->watched->links.items + t->watched->links.count;
         l++) {
        note kind = note_of(l, l->side != LINK_PARENT);

        if (has_row && e->op == CF_UPDATE && !link_is_assigned(l, t, &change))
            continue;
        if (kind == NOTE_NEEDS ? e->new_row : e->old_row)
            gather(j, e, kind);
        if (kind == NOTE_REMOVES && e->new_row)
            gather(j, &displaced, kind);
        note_gathered(j, t, l, kind, FROM_ROW);
        may_collide |= l->side == LINK_UNIQUE && e->new_row;
    }
    return (!may_collide || keep_out_writers(j, t, error)) && send_requests(j, error);
}

/* An update may tell only a part of the values. The row that it was meant for has the rest. */
static void note_withheld(journal *j, const entry *e, const constraint_link *l)
{
    const bound_table *t = e->table;
    const cf_table *table = t->target.source;
    row_pair old_pair = {e->old_row, e->new_row};
    row_pair new_pair = {e->new_row, NULL};
    int columns[CF_MAX_COLUMNS];
    int count = 0;

    begin_note(j, t->watched, l, NOTE_WITHHELD, false);
    buffer_printf(&j->sql, "%u, NULL, ARRAY[", e->ordinal);
    for (int i = 0; i < l->columns.count; i++) {
        int column = link_source_column(t, l->columns.items[i]);

        if (column >= 0 && e->new_row[column].cell != CF_UNCHANGED) {
            columns[count++] = column;
            buffer_printf(&j->sql, "%s($%d::pg_catalog.text[])[1]", i ? ", " : "", table->key_count + count);
        } else if (e->op == CF_UPDATE && table->key_count > 0) {
            buffer_printf(&j->sql, "%s(SELECT (%s)[%d] FROM %s t WHERE %s LIMIT 1)", i ? ", " : "", l->values, i + 1,
                          l->own_relation, t->watched->links.finds_row);
        } else {
            buffer_string(&j->sql, i ? ", NULL" : "NULL");
        }
    }
    buffer_string(&j->sql, "] FROM (SELECT ");
    append_array_of_parameters(&j->sql, 0, table->key_count);
    buffer_string(&j->sql, ") j(key)");

    request *rq = end_note(j, table->key_count + count);

    for (int i = 0; i < table->key_count + count; i++)
        request_set(rq, i,
                    i < table->key_count
                        ? rows_text_array(j->rows, &j->requests, t, table->key[i], &old_pair, 1)
                        : rows_text_array(j->rows, &j->requests, t, columns[i - table->key_count], &new_pair, 1),
                    true);
}

bool journal_note_skip(journal *j, const window *w, const entry *e, bool withholds, cf_error *error)
{
    const table_links *links = &e->table->watched->links;
    cf_change change = entry_change(w, e);

    if (links->count == 0)
        return true;
    j->has_skips = true;
    buffer_char(&j->skipped, j->skipped.size ? ',' : '{');
    append_integer(&j->skipped, e->ordinal);
    begin_requests(j);
    for (const constraint_link *l = links->items; withholds && l < links->items + links->count; l++)
        if (l->side == LINK_PARENT && (e->op != CF_UPDATE || link_is_assigned(l, e->table, &change)))
            note_withheld(j, e, l);
    return send_requests(j, error);
}

bool journal_complete(journal *j, bool rereads, cf_error *error)
{
    watched_table *w;
    bool done = send_skipped(j, error);

    for (size_t at = 0; done && rereads && (w = map_next(&j->tables, &at));) {
        const cf_table *actual = NULL;

        w->links.count = 0;
        done =
            w->numbers.count == 0 || (target_find_table(j->target, NULL, w->oid, &actual, error) &&
                                      (!actual || links_read(j->target, actual, w->key, &j->memory, &w->links, error)));
        cf_table_release(actual);
    }
    return done;
}

static void free_table(void *table)
{
    map_free(&((watched_table *)table)->numbers, free);
    free(table);
}

void journal_free(journal *j)
{
    map_free(&j->tables, free_table);
    buffer_free(&j->noted);
    buffer_free(&j->skipped);
    buffer_free(&j->pairs);
    buffer_free(&j->ordinals);
    buffer_free(&j->sql);
    pipeline_free(&j->requests);
    arena_free(&j->memory);
}
