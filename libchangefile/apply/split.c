/* By table, and a large table by key where no row's change can depend on another's. */
#include "apply/split.h"

#include "merge/row.h"

#include <changefile/apply.h>
#include <stdlib.h>
#include <xxhash.h>

/*
 * A block is the keys that differ only in their last byte. It keeps two connections off one page of the index.
 * A row with no key goes by all its values.
 */
enum { BY_KEY = -1, BY_BLOCK = -2, BY_ROW = -3, FEWEST_FOR_BLOCKS = 8192 };

typedef struct share {
    uint32_t oid;
    int part;
} share;

static bool add_share(window_split *s, share given, cf_error *error)
{
    share *kept = arena_copy(&s->memory, &given, sizeof given);

    return (kept || fail_memory(error)) && map_put(&s->shares, given.oid, kept, error);
}

static bool only_inserts(const window *w, const group *g)
{
    for (size_t i = 0; i < g->count; i++)
        if (window_entry(w, g->entries[i])->op != CF_INSERT)
            return false;
    return true;
}

static bool same_unique_values(const bound_table *t, const cf_value *earlier, const cf_value *later)
{
    for (int c = 0; c < t->target.source->column_count; c++)
        if (t->in_other_unique[c] && later[c].cell != CF_UNCHANGED && !value_identical(&earlier[c], &later[c]))
            return false;
    return true;
}

/*
 * A part that takes a value from a row as it was before the window meets that row, and fails. But a value that a row
 * has only for a while shows in no part, and would collide when an unfinished window is replayed.
 */
static bool unique_values_last(window_split *s, const window *w, const group *g)
{
    bool last = g->table->in_other_unique != NULL;
    map first_changes = {0};
    cf_error ignored;

    for (size_t i = 0; last && i < g->count; i++) {
        const entry *e = group_entry(w, g, i);

        s->key.size = 0;
        last = e->op != CF_DELETE && row_append_key(&s->key, g->table->target.source, e->new_row, e->old_row);

        uint64_t hash = XXH3_64bits(s->key.data, s->key.size);
        const entry *first = map_get(&first_changes, hash);

        last = last && (first ? same_unique_values(g->table, first->new_row, e->new_row)
                              : map_put(&first_changes, hash, window_entry(w, g->entries[i]), &ignored));
    }
    map_free(&first_changes, NULL);
    return last;
}

static bool rows_are_independent(window_split *s, const window *w, const group *g)
{
    const bound_table *t = g->table;

    if (t->target.source->key_count == 0 || !t->key_is_unique)
        return false;
    for (size_t i = 0; i < g->count; i++) {
        cf_change change = entry_change(w, group_entry(w, g, i));

        if (change.op == CF_UPDATE && change_moves_key(&change))
            return false;
    }
    return !t->has_other_unique || unique_values_last(s, w, g);
}

/* Of the source tables that go into one table. Their rows may have taken each other's keys. */
typedef struct meeting {
    int table_count;
    bool only_inserts;
    int part; /* -1 until one is chosen */
} meeting;

static bool find_meetings(map *meetings, const window *w, const buffer *groups, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(groups, group); i++) {
        const group *g = &BUFFER_ITEMS(groups, group)[i];
        meeting *m = map_ensure(meetings, g->table->actual->oid, sizeof *m, error);

        if (!m)
            return false;
        *m = (meeting){m->table_count + 1, (m->table_count == 0 || m->only_inserts) && only_inserts(w, g), -1};
    }
    return true;
}

static int least_loaded(const size_t *loads, int part_count)
{
    int part = 0;

    for (int other = 1; other < part_count; other++)
        part = loads[other] < loads[part] ? other : part;
    return part;
}

bool split_choose(window_split *s, const window *w, const buffer *groups, int part_count, cf_error *error)
{
    const group *all = BUFFER_ITEMS(groups, group);
    size_t loads[CF_MAX_JOBS] = {0};
    size_t total = 0;
    map meetings = {0};
    bool done = find_meetings(&meetings, w, groups, error);

    split_free(s);
    s->part_count = part_count;
    for (size_t i = 0; i < BUFFER_COUNT(groups, group); i++)
        total += all[i].count;
    for (const group *g = all; done && g < all + BUFFER_COUNT(groups, group); g++) {
        meeting *m = map_get(&meetings, g->table->actual->oid);
        int part;

        if (g->count * 4 * (size_t)part_count > total && g->table->target.own_column_count == 0 &&
            (m->only_inserts || (m->table_count == 1 && rows_are_independent(s, w, g)))) {
            part = g->table->target.source->key_count == 0 ? BY_ROW : g->count >= FEWEST_FOR_BLOCKS ? BY_BLOCK : BY_KEY;
        } else {
            part = m->part = m->part < 0 || m->only_inserts ? least_loaded(loads, part_count) : m->part;
            loads[part] += g->count;
        }
        done = add_share(s, (share){g->table->target.source->oid, part}, error);
    }
    map_free(&meetings, free);
    return done;
}

/* Neighbours take turns, so that dense keys are shared out evenly. Each round begins with a part picked by chance. */
static int part_of_key(const char *key, size_t size, unsigned part_count)
{
    if (size == 0)
        return 0;

    uint8_t last = (uint8_t)key[size - 1];

    return (int)((XXH3_64bits_withSeed(key, size - 1, last / part_count) % part_count + last) % part_count);
}

int split_part_of(window_split *s, const cf_change *change)
{
    const share *own = map_get(&s->shares, change->table->oid);

    if (!own || own->part >= 0)
        return own ? own->part : -1;
    s->key.size = 0;
    if (own->part == BY_ROW)
        row_pack(&s->key, change->table, change->new_row);
    else
        row_append_key(&s->key, change->table, change->old_row ? change->old_row : change->new_row, change->new_row);
    return part_of_key(s->key.data, s->key.size - (own->part == BY_BLOCK && s->key.size > 1), (unsigned)s->part_count);
}

void split_append_text(buffer *out, const window_split *s)
{
    const share *each;

    buffer_printf(out, "%d", s->part_count);
    for (size_t at = 0; (each = map_next(&s->shares, &at));)
        buffer_printf(out, " %u:%d", each->oid, each->part);
}

bool split_parse(window_split *s, const char *text, cf_error *error)
{
    char *at;

    split_free(s);
    s->part_count = (int)strtol(text, &at, 10);
    while (*at == ' ') {
        share read = {(uint32_t)strtoul(at, &at, 10), 0};

        read.part = *at == ':' ? (int)strtol(at + 1, &at, 10) : s->part_count;
        if (read.part < BY_ROW || read.part >= s->part_count)
            s->part_count = 0;
        if (!add_share(s, read, error))
            return false;
    }
    return (!*at && s->part_count > 1) ||
           fail(error, CF_ERROR_REFUSED, "column window_split of changefile.positions on the target is damaged");
}

void split_free(window_split *s)
{
    map_free(&s->shares, NULL);
    buffer_free(&s->key);
    arena_free(&s->memory);
    *s = (window_split){0};
}
