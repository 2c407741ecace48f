/* Sorts changes by key, and folds each key's by a table of rules. */
#include "merge/merge.h"

#include "base/file.h"
#include "codec/change.h"

#include <xxhash.h>

enum { LARGEST_HISTORY = 4 * 1024 * 1024 };

/* What has become of a key. */
typedef enum key_state {
    UNSEEN,   /* nothing yet: it has whatever row it had */
    VACANT,   /* it has no row */
    INSERTED, /* it has a new row */
    UPDATED,  /* it has its first row, changed */
    LINKED,   /* it has a row that came from another key */
    STATE_COUNT,
} key_state;

typedef enum edit_op { INSERT, UPDATE, DELETE, LEAVE, ARRIVE, OP_COUNT } edit_op;

typedef enum action {
    BEGIN_ROW,  /* the edit's row is the key's row */
    ADOPT_ROW,  /* the key's first row becomes known; then the rule for UPDATED holds */
    CHANGE_ROW, /* the edit's cells replace the row's, but for the unchanged ones */
    FORGET_ROW, /* a new row is gone, and leaves no trace */
    DELETE_ROW, /* a row that was there at first, or may have been, is gone */
    LINK_ROW,   /* the row goes into the edit's link */
    IRREGULAR,  /* no source does this; the key starts anew */
} action;

/* clang-format off */
static const struct {
    action action;
    key_state next;
} rules[STATE_COUNT][OP_COUNT] = {
    /*            INSERT                 UPDATE                  DELETE                LEAVE                 ARRIVE */
    [UNSEEN]   = {{BEGIN_ROW, INSERTED}, {ADOPT_ROW,  UPDATED},  {ADOPT_ROW,  UPDATED}, {ADOPT_ROW, UPDATED}, {BEGIN_ROW, LINKED}},
    [VACANT]   = {{BEGIN_ROW, INSERTED}, {IRREGULAR,  UNSEEN},   {IRREGULAR,  UNSEEN},  {IRREGULAR, UNSEEN},  {BEGIN_ROW, LINKED}},
    [INSERTED] = {{IRREGULAR, UNSEEN},   {CHANGE_ROW, INSERTED}, {FORGET_ROW, VACANT},  {LINK_ROW,  VACANT},  {IRREGULAR, UNSEEN}},
    [UPDATED]  = {{IRREGULAR, UNSEEN},   {CHANGE_ROW, UPDATED},  {DELETE_ROW, VACANT},  {LINK_ROW,  VACANT},  {IRREGULAR, UNSEEN}},
    [LINKED]   = {{IRREGULAR, UNSEEN},   {CHANGE_ROW, LINKED},   {DELETE_ROW, VACANT},  {LINK_ROW,  VACANT},  {IRREGULAR, UNSEEN}},
};
/* clang-format on */

/*
 * An edit of one key. The same shape serves for a row with its history, where `kind` is a key_state, `old_row` is what
 * the first edit knew of it, and `new_row` is what it is now.
 */
typedef struct record {
    uint8_t kind;
    bool old_is_logged; /* `old_row` came from the source, and is not only some row with the same key */
    uint64_t link;
    uint64_t mark;
    const cf_value *old_row;
    const cf_value *new_row;
} record;

/* What a record that waits for its link is to become. */
enum { WAITING_ROW, WAITING_DELETE, WAITING_MARK };

void merge_init(merge *m, const cf_table *table, sort_space *space)
{
    *m = (merge){.table = table,
                 .borrows = space->budget == 0,
                 .link_index = -1,
                 .edits.space = space,
                 .waiting.space = space,
                 .arrivals.space = space};
    m->seed = m->borrows ? 0 : (uint64_t)cf_time_now();
}

void merge_clear(merge *m)
{
    sorter_clear(&m->edits);
    sorter_clear(&m->waiting);
    sorter_clear(&m->arrivals);
    buffer_free(&m->links);
    buffer_free(&m->key);
    buffer_free(&m->packed);
    arena_free(&m->memory);
    arena_free(&m->spare);
    if (m->edits.space)
        file_close(&m->link_index);
    m->link_count = 0;
    m->irregular = false;
}

static span pack(merge *m, const record *r)
{
    if (m->borrows)
        return (span){(const char *)r, sizeof *r};
    m->packed.size = 0;
    buffer_append(&m->packed, r, offsetof(record, old_row));
    row_pack(&m->packed, m->table, r->old_row);
    row_pack(&m->packed, m->table, r->new_row);
    return buffer_span(&m->packed);
}

static bool unpack(merge *m, span bytes, record *r, cf_error *error)
{
    if (m->borrows) {
        memcpy(r, bytes.data, sizeof *r);
        return true;
    }

    const char *rows =
        arena_copy(&m->memory, bytes.data + offsetof(record, old_row), bytes.size - offsetof(record, old_row));
    memcpy(r, bytes.data, offsetof(record, old_row));
    r->old_row = row_unpack(&rows, m->table, &m->memory);
    r->new_row = row_unpack(&rows, m->table, &m->memory);
    return !m->memory.failed || fail_memory(error);
}

static bool put(merge *m, sorter *into, span key, const record *r, cf_error *error)
{
    span bytes = pack(m, r);

    return (!(m->packed.failed || m->key.failed || m->memory.failed) || fail_memory(error)) &&
           sorter_add(into, key, bytes, error);
}

static bool add_edit(merge *m, const cf_change *change, const cf_value *keyed, const record *edit, cf_error *error)
{
    m->key.size = 0;
    if (!row_append_key(&m->key, m->table, keyed, keyed == change->new_row ? change->old_row : change->new_row))
        return fail_no_identity(change, error);
    return put(m, edit->kind == ARRIVE && (change->transaction->flags & CF_UNORDERED) ? &m->arrivals : &m->edits,
               buffer_span(&m->key), edit, error);
}

static bool settle_arrivals(merge *m, cf_error *error)
{
    sort_item item;
    cf_step more;

    while ((more = sorter_next(&m->arrivals, &item, error)) == CF_MORE)
        if (!sorter_add(&m->edits, item.key, item.payload, error))
            return false;
    sorter_clear(&m->arrivals);
    return more == CF_DONE;
}

/* A row with no key is its own key. Where nothing can ever name it, it keeps its place instead. */
static bool add_keyless(merge *m, edit_op op, const cf_value *row, cf_error *error)
{
    XXH128_hash_t hash = {0};
    bool can_be_named = m->table->replica_identity == 'f';

    if (can_be_named) {
        m->key.size = 0;
        row_pack(&m->key, m->table, row);
        hash = XXH3_128bits_withSeed(m->key.data, m->key.size, m->seed);
    }
    return put(m, &m->edits, (span){(const char *)&hash, can_be_named ? sizeof hash : 0},
               &(record){.kind = op, .new_row = row}, error);
}

bool merge_add(merge *m, const cf_change *change, uint64_t mark, cf_error *error)
{
    const cf_table *table = m->table;
    edit_op op = change->op == CF_UPDATE ? UPDATE : change->op == CF_DELETE ? DELETE : INSERT;
    record edit = {op, change->old_row != NULL, 0, mark, change->old_row, change->new_row};

    if (m->arrivals.count > 0 && (op != UPDATE || change->transaction->end_lsn != m->arrivals_of) &&
        !settle_arrivals(m, error))
        return false;
    m->arrivals_of = change->transaction->end_lsn;
    if (table->key_count == 0) {
        if (op != INSERT && (table->replica_identity != 'f' || !row_is_whole(change->old_row, table->column_count)))
            return fail_no_identity(change, error);
        return (op == INSERT || add_keyless(m, DELETE, change->old_row, error)) &&
               (op == DELETE ||
                add_keyless(m, INSERT, row_overlay(&m->memory, table, change->old_row, change->new_row), error));
    }
    if (op != UPDATE || !change_moves_key(change))
        return add_edit(m, change, op == DELETE ? change->old_row : change->new_row, &edit, error);
    edit.kind = LEAVE;
    edit.link = m->link_count++;
    return add_edit(m, change, change->old_row, &edit, error) &&
           add_edit(m, change, change->new_row,
                    &(record){.kind = ARRIVE, .link = edit.link, .new_row = change->new_row}, error);
}

static bool store_link(merge *m, uint64_t link, const record *row, cf_error *error)
{
    file_extent extent;

    if (m->borrows) {
        if (m->links.size == 0 && !buffer_extend(&m->links, m->link_count * sizeof *row))
            return fail_memory(error);
        BUFFER_ITEMS(&m->links, record)[link] = *row;
        return true;
    }

    span bytes = pack(m, row);
    return buffer_check(&m->packed, error) && (m->link_index >= 0 || (m->link_index = file_temporary(error)) >= 0) &&
           sort_space_write(m->edits.space, bytes, &extent, error) &&
           file_write_at(m->link_index, &extent, sizeof extent, link * sizeof extent, TEMPORARY_FILE_NAME, error);
}

static bool load_link(merge *m, uint64_t link, record *row, cf_error *error)
{
    file_extent extent;

    if (m->borrows) {
        *row = BUFFER_ITEMS(&m->links, record)[link];
        return true;
    }
    return file_read_at(m->link_index, &extent, sizeof extent, link * sizeof extent, TEMPORARY_FILE_NAME, error) > 0 &&
           sort_space_read(m->edits.space, extent, &m->packed, error) && unpack(m, buffer_span(&m->packed), row, error);
}

/* Frees all but the rows of `kept`, which may be NULL, once a long history has piled up. */
static bool tidy(merge *m, record *kept, cf_error *error)
{
    if (m->borrows || m->memory.size < (kept ? LARGEST_HISTORY : LARGEST_HISTORY / 64))
        return true;

    arena full = m->memory;
    m->memory = m->spare;
    m->spare = full;
    if (kept) {
        kept->old_row = row_copy(&m->memory, m->table, kept->old_row);
        kept->new_row = row_copy(&m->memory, m->table, kept->new_row);
    }
    arena_reset(&m->spare);
    return !m->memory.failed || fail_memory(error);
}

static bool give(merge *m, const merge_output *out, net_op op, const cf_value *old_row, const cf_value *new_row,
                 cf_error *error)
{
    return (!m->memory.failed || fail_memory(error)) &&
           (!out->net || out->net(out->context, &(net_change){op, old_row, new_row}, error));
}

static const cf_value *first_row(merge *m, const record *row)
{
    return row->old_is_logged ? row->old_row : row_key_only(&m->memory, m->table, row->old_row);
}

static bool wait_for_link(merge *m, int purpose, record r, cf_error *error)
{
    r.kind = (uint8_t)purpose;
    return put(m, &m->waiting, span_of(""), &r, error);
}

static bool give_marked(merge *m, const merge_output *out, uint64_t mark, const cf_value *before,
                        const cf_value *new_row, cf_error *error)
{
    const cf_value *after = new_row ? row_overlay(&m->memory, m->table, before, new_row) : NULL;

    return (!m->memory.failed || fail_memory(error)) && out->marked(out->context, mark, before, after, error);
}

static bool take_edit(merge *m, const merge_output *out, record *row, const record *edit, cf_error *error)
{
    action what;

    while ((what = rules[row->kind][edit->kind].action) == IRREGULAR || what == ADOPT_ROW) {
        m->irregular |= what == IRREGULAR;
        *row = (record){rules[row->kind][edit->kind].next,
                        edit->old_is_logged,
                        0,
                        0,
                        edit->old_row ? edit->old_row : edit->new_row,
                        NULL};
    }

    key_state was = row->kind;
    const cf_value *before = what == BEGIN_ROW ? NULL : row_overlay(&m->memory, m->table, row->new_row, edit->old_row);
    if (edit->mark &&
        !(was == LINKED
              ? wait_for_link(m, WAITING_MARK, (record){0, false, row->link, edit->mark, before, edit->new_row}, error)
              : give_marked(m, out, edit->mark, before, edit->new_row, error)))
        return false;
    row->kind = rules[was][edit->kind].next;
    switch (what) {
    case BEGIN_ROW:
        *row = (record){.kind = row->kind, .link = edit->link, .old_row = edit->new_row, .new_row = edit->new_row};
        return true;
    case CHANGE_ROW:
        /* Only where the history is asked for do old values stand in for those that no update has set. */
        row->new_row = row_overlay(&m->memory, m->table, out->marked ? before : row->new_row, edit->new_row);
        return true;
    case DELETE_ROW:
        return was == LINKED ? wait_for_link(m, WAITING_DELETE, (record){.link = row->link}, error)
                             : give(m, out, NET_DELETE, first_row(m, row), NULL, error);
    case LINK_ROW:
        return store_link(m, edit->link, &(record){was, row->old_is_logged, row->link, 0, row->old_row, before}, error);
    default:
        return true;
    }
}

static bool finish_key(merge *m, const merge_output *out, const record *row, bool claimed, cf_error *error)
{
    switch (row->kind) {
    case INSERTED:
        return give(m, out, NET_INSERT, NULL, row->new_row, error);
    case UPDATED:
        return give(m, out, NET_UPDATE, row->old_is_logged ? row->old_row : NULL, row->new_row, error);
    case LINKED:
        return wait_for_link(m, WAITING_ROW, (record){.link = row->link, .new_row = row->new_row}, error);
    default:
        return !claimed || give(m, out, NET_PROBE, row->old_row, NULL, error);
    }
}

/* Rows with no key only count: an insert and a delete of the same row cancel out. */
static bool finish_keyless(merge *m, const merge_output *out, const record *row, int64_t count, cf_error *error)
{
    for (; count != 0; count += count < 0 ? 1 : -1)
        if (!give(m, out, count < 0 ? NET_DELETE : NET_INSERT, count < 0 ? row->new_row : NULL,
                  count < 0 ? NULL : row->new_row, error))
            return false;
    return true;
}

static bool fold_keys(merge *m, const merge_output *out, cf_error *error)
{
    bool keyless = m->table->key_count == 0;
    sort_item item;
    cf_step more = sorter_next(&m->edits, &item, error);

    while (more == CF_MORE) {
        record row = {.kind = UNSEEN};
        bool claimed = false;
        int64_t count = 0;

        m->key.size = 0;
        buffer_append(&m->key, item.key.data, item.key.size);
        do {
            record edit;

            if (!buffer_check(&m->key, error) || !tidy(m, row.kind == UNSEEN && !row.new_row ? NULL : &row, error) ||
                !unpack(m, item.payload, &edit, error))
                return false;
            claimed |= row.kind == UNSEEN && rules[UNSEEN][edit.kind].action == BEGIN_ROW;
            count += edit.kind == INSERT ? 1 : -1;
            if (keyless)
                row.new_row = edit.new_row;
            else if (!take_edit(m, out, &row, &edit, error))
                return false;
            more = sorter_next(&m->edits, &item, error);
        } while (more == CF_MORE && (item.key.size > 0 || !keyless) && span_equal(item.key, buffer_span(&m->key)));
        if (more == CF_FAILED ||
            !(keyless ? finish_keyless(m, out, &row, count, error) : finish_key(m, out, &row, claimed, error)))
            return false;
    }
    return more == CF_DONE;
}

/* Follows a record's links back to where its row began, and gathers the cells on the way. */
static bool resolve(merge *m, const merge_output *out, record *waiting, cf_error *error)
{
    const cf_value **gathered = waiting->kind == WAITING_MARK ? &waiting->old_row : &waiting->new_row;
    record source = {.kind = LINKED, .link = waiting->link};

    while (source.kind == LINKED) {
        if (waiting->kind == WAITING_MARK && row_is_whole(*gathered, m->table->column_count))
            break;
        if (!tidy(m, waiting, error) || !load_link(m, source.link, &source, error))
            return false;
        *gathered = row_overlay(&m->memory, m->table, source.new_row, *gathered);
    }
    if (waiting->kind == WAITING_MARK)
        return give_marked(m, out, waiting->mark, waiting->old_row, waiting->new_row, error);
    if (source.kind == INSERTED)
        return waiting->kind == WAITING_DELETE || give(m, out, NET_INSERT, NULL, waiting->new_row, error);
    return give(m, out, waiting->kind == WAITING_DELETE ? NET_DELETE : NET_UPDATE, first_row(m, &source),
                waiting->kind == WAITING_DELETE ? NULL : waiting->new_row, error);
}

bool merge_drain(merge *m, const merge_output *output, cf_error *error)
{
    sort_item item;
    cf_step more;

    if (!settle_arrivals(m, error) || !fold_keys(m, output, error))
        return false;
    sorter_clear(&m->edits);
    while ((more = sorter_next(&m->waiting, &item, error)) == CF_MORE) {
        record waiting;

        if (!tidy(m, NULL, error) || !unpack(m, item.payload, &waiting, error) || !resolve(m, output, &waiting, error))
            return false;
    }
    return more == CF_DONE;
}
