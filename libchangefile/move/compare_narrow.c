/*
 * The hash of a row's key puts it in a bucket. The servers sort the rows of the buckets whose sums differ, and we
 * merge the two streams of hashes.
 */
#include "move/compare_narrow.h"

#include "base/escape.h"

#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS = 8192, NAMED_ROWS = 10, SHOWN_COLUMNS = 12, SHOWN_CHARACTERS = 80 };
enum { KEY_HASH, ROW_HASH, MEMBER, PLACE, KEY_TEXT };

typedef struct named_row {
    cf_difference_kind kind;
    char key[SHOWN_COLUMNS * (4 * SHOWN_CHARACTERS + 2)];
    size_t member[SIDES];
    cf_label place[SIDES];
} named_row;

typedef struct row_cursor {
    PGresult *rows;
    int at;
} row_cursor;

typedef struct narrowing {
    compare_side *sides;
    const table_pair *pair;
    hashing hashing;
    differences *found;
    uint8_t differing[BUCKETS / 8];
    row_cursor cursors[SIDES];
    uint64_t counts[3];
    named_row first[NAMED_ROWS + 1];
    int first_count;
} narrowing;

static bool is_shown(const table_pair *pair, size_t column)
{
    return !pair->has_key || COLUMNS_OF(pair)[column].is_key;
}

static void append_key_text(buffer *sql, const table_pair *pair)
{
    buffer_string(sql, "array_to_string(ARRAY[");
    for (size_t i = 0, count = 0; i < COLUMN_COUNT(pair) && count < SHOWN_COLUMNS; i++) {
        if (!is_shown(pair, i))
            continue;
        buffer_string(sql, count++ ? ", CASE num_nulls(t." : "CASE num_nulls(t.");
        escape_identifier(sql, COLUMNS_OF(pair)[i].column->name);
        buffer_string(sql, ") WHEN 0 THEN left(concat(t.");
        escape_identifier(sql, COLUMNS_OF(pair)[i].column->name);
        buffer_printf(sql, "), %d) COLLATE \"C\" END", SHOWN_CHARACTERS);
    }
    buffer_string(sql, "]::text[], ', ', 'NULL')");
}

/* A FROM clause for all rows of a side. The server evaluates only the fields that are used. */
static void append_rows(const narrowing *n, int side, buffer *sql)
{
    buffer_string(sql, " FROM (SELECT 0::int8, 0::int8, 0, NULL::tid, '' WHERE false");
    for (size_t i = 0; i < MEMBER_COUNT(n->pair, side); i++) {
        buffer_string(sql, " UNION ALL SELECT ");
        append_row_hash(sql, n->hashing, n->pair, true);
        buffer_string(sql, ", ");
        append_row_hash(sql, n->hashing, n->pair, false);
        buffer_printf(sql, ", %zu, t.ctid, ", i);
        append_key_text(sql, n->pair);
        append_member(sql, MEMBERS_OF(n->pair, side)[i]);
    }
    buffer_string(sql, ") r(key_hash, row_hash, member, place, key_text)");
}

/* Runs what is in the buffers of both leaders at once, and gives each one's last result. */
static bool ask_both(narrowing *n, PGresult **results, cf_error *error)
{
    bool done = true;

    for (int side = SOURCE; done && side < SIDES; side++) {
        session *s = n->sides[side].leader;

        done = side_check_trust(&n->sides[side], MEMBERS_OF(n->pair, side), MEMBER_COUNT(n->pair, side), error) &&
               buffer_check(&s->sql, error) &&
               (PQsendQuery(s->connection, buffer_text(&s->sql)) || session_fail(s, NULL, error));
        buffer_reset(&s->sql);
    }
    for (int side = SOURCE; done && side < SIDES; side++) {
        session *s = n->sides[side].leader;

        for (PGresult *next; !s->lost && PQstatus(s->connection) == CONNECTION_OK && (next = session_next_result(s));) {
            PQclear(results[side]);
            results[side] = next;
        }
        done = PQresultStatus(results[side]) == PGRES_TUPLES_OK || session_fail(s, results[side], error) ||
               side_fail_reading(&n->sides[side], error);
    }
    return done;
}

static bool find_buckets(narrowing *n, cf_error *error)
{
    PGresult *sums[SIDES] = {0};
    const char *(*by_bucket)[SIDES] = allocate(BUCKETS * sizeof *by_bucket, error);

    for (int side = SOURCE; side < SIDES; side++) {
        buffer *sql = &n->sides[side].leader->sql;

        buffer_printf(sql, "SELECT key_hash & %d, count(*) || ' ' || sum(row_hash)", BUCKETS - 1);
        append_rows(n, side, sql);
        buffer_string(sql, " GROUP BY 1");
    }

    /* The planner does not know how few the groups are. */
    bool done = by_bucket && session_run(n->sides[SOURCE].leader, "SET LOCAL enable_sort = off", error) &&
                session_run(n->sides[TARGET].leader, "SET LOCAL enable_sort = off", error) && ask_both(n, sums, error);

    for (int side = SOURCE; done && side < SIDES; side++)
        for (int row = 0; row < PQntuples(sums[side]); row++)
            by_bucket[field_number(sums[side], row, 0) % BUCKETS][side] = PQgetvalue(sums[side], row, 1);
    for (int i = 0; done && i < BUCKETS; i++) {
        const char *a = by_bucket[i][SOURCE];
        const char *b = by_bucket[i][TARGET];

        if (a && b ? strcmp(a, b) != 0 : a != b)
            n->differing[i / 8] |= (uint8_t)(1 << i % 8);
    }
    PQclear(sums[SOURCE]);
    PQclear(sums[TARGET]);
    free((void *)by_bucket);
    return done;
}

#define FETCH "FETCH 10000 FROM differing"

static bool open_cursors(narrowing *n, cf_error *error)
{
    PGresult *first[SIDES] = {0};

    for (int side = SOURCE; side < SIDES; side++) {
        buffer *sql = &n->sides[side].leader->sql;

        buffer_string(sql, "SET LOCAL enable_sort = on; DECLARE differing NO SCROLL CURSOR FOR SELECT *");
        append_rows(n, side, sql);
        buffer_string(sql, " WHERE get_bit('\\x");
        for (size_t i = 0; i < sizeof n->differing; i++)
            buffer_printf(sql, "%02x", n->differing[i]);
        buffer_printf(sql, "'::bytea, key_hash & %d) = 1 ORDER BY 1, 2;" FETCH, BUCKETS - 1);
    }

    bool done = ask_both(n, first, error);

    for (int side = SOURCE; side < SIDES; side++)
        n->cursors[side].rows = first[side];
    return done;
}

static bool has_row(const row_cursor *c)
{
    return c->at < PQntuples(c->rows);
}

static const char *field(const row_cursor *c, int which)
{
    return PQgetvalue(c->rows, c->at, which);
}

static int64_t hash_at(const row_cursor *c, int which)
{
    return strtoll(field(c, which), NULL, 10);
}

static bool advance(narrowing *n, int side, const cf_observer *observer, cf_error *error)
{
    row_cursor *c = &n->cursors[side];

    if (++c->at < PQntuples(c->rows))
        return true;
    if (observer_stops(observer))
        return fail(error, CF_ERROR_TEMPORARY, "the comparison was stopped");
    PQclear(c->rows);
    *c = (row_cursor){session_query(n->sides[side].leader, error, FETCH, NULL), 0};
    return c->rows || side_fail_reading(&n->sides[side], error);
}

/* Keeps the rows with the lowest keys, in which digits count as numbers. */
static void note_row(narrowing *n, cf_difference_kind kind)
{
    const char *key = field(&n->cursors[kind == CF_EXTRA ? TARGET : SOURCE], KEY_TEXT);
    int at = n->first_count;

    n->counts[kind]++;
    for (; at > 0 && strverscmp(key, n->first[at - 1].key) < 0; at--)
        n->first[at] = n->first[at - 1];
    if (at == NAMED_ROWS)
        return;

    named_row *row = &n->first[at];

    n->first_count += n->first_count < NAMED_ROWS;
    row->kind = kind;
    snprintf(row->key, sizeof row->key, "%s", key);
    for (int side = SOURCE; kind == CF_CHANGED && side < SIDES; side++) {
        row->member[side] = (size_t)hash_at(&n->cursors[side], MEMBER);
        snprintf(row->place[side].text, sizeof row->place[side].text, "%s", field(&n->cursors[side], PLACE));
    }
}

static bool merge(narrowing *n, const cf_observer *observer, cf_error *error)
{
    const row_cursor *a = &n->cursors[SOURCE];
    const row_cursor *b = &n->cursors[TARGET];

    while (has_row(a) || has_row(b)) {
        cf_difference_kind kind = !has_row(b)                                   ? CF_MISSING
                                  : !has_row(a)                                 ? CF_EXTRA
                                  : hash_at(a, KEY_HASH) < hash_at(b, KEY_HASH) ? CF_MISSING
                                  : hash_at(a, KEY_HASH) > hash_at(b, KEY_HASH) ? CF_EXTRA
                                                                                : CF_CHANGED;

        if (kind != CF_CHANGED || hash_at(a, ROW_HASH) != hash_at(b, ROW_HASH))
            note_row(n, kind);
        if ((kind != CF_EXTRA && !advance(n, SOURCE, observer, error)) ||
            (kind != CF_MISSING && !advance(n, TARGET, observer, error)))
            return false;
    }
    return true;
}

static void list_column(narrowing *n, buffer *list, size_t *count, size_t column)
{
    if (*count <= SHOWN_COLUMNS)
        buffer_printf(list, "%s%s", *count ? ", " : "",
                      *count == SHOWN_COLUMNS
                          ? "..."
                          : differences_name(n->found, "", "", COLUMNS_OF(n->pair)[column].column->name));
    ++*count;
}

static bool find_columns(narrowing *n, const named_row *row, buffer *list, cf_error *error)
{
    PGresult *hashes[SIDES] = {0};

    for (int side = SOURCE; side < SIDES; side++) {
        buffer *sql = &n->sides[side].leader->sql;

        for (size_t i = 0; i < COLUMN_COUNT(n->pair); i++) {
            buffer_string(sql, i ? ", " : "SELECT ");
            append_column_hash(sql, n->hashing, n->pair, i);
        }
        append_member(sql, MEMBERS_OF(n->pair, side)[row->member[side]]);
        buffer_printf(sql, " WHERE t.ctid = '%s'", row->place[side].text);
    }

    bool done = ask_both(n, hashes, error);
    bool has_both = done && PQntuples(hashes[SOURCE]) == 1 && PQntuples(hashes[TARGET]) == 1;

    for (size_t i = 0, count = 0; has_both && i < COLUMN_COUNT(n->pair); i++)
        if (field_number(hashes[SOURCE], 0, (int)i) != field_number(hashes[TARGET], 0, (int)i))
            list_column(n, list, &count, i);
    PQclear(hashes[SOURCE]);
    PQclear(hashes[TARGET]);
    return done;
}

static bool add_findings(narrowing *n, cf_error *error)
{
    static const char *const words[] = {"is missing on the target", "is only on the target", "differs in "};
    differences *f = n->found;
    const char *name = n->pair->name;
    const uint64_t *counts = n->counts;
    buffer list = {0};
    bool done = true;

    differences_add(
        f, (cf_difference){
               differences_format(f, "table %s: rows differ: %s missing, %s extra and %s changed, of %s", name,
                                  number_label(counts[CF_MISSING]).text, number_label(counts[CF_EXTRA]).text,
                                  number_label(counts[CF_CHANGED]).text, number_label(n->pair->rows[SOURCE]).text),
               CF_ASPECT_ROWS, CF_CHANGED, .name = name, .rows = {counts[0], counts[1], counts[2]}});
    for (size_t i = 0, count = 0; i < COLUMN_COUNT(n->pair); i++)
        if (is_shown(n->pair, i))
            list_column(n, &list, &count, i);

    const char *key_names = arena_take_text(&f->memory, &list);

    for (const named_row *row = n->first; done && row < n->first + n->first_count; row++) {
        done = row->kind != CF_CHANGED || find_columns(n, row, &list, error);

        const char *key = differences_format(f, "(%s)=(%s)", key_names, differences_text(f, row->key));
        const char *columns = arena_take_text(&f->memory, &list);

        differences_add(
            f,
            (cf_difference){differences_format(f, "table %s: row %s %s%s", name, key, words[row->kind], columns),
                            CF_ASPECT_ROWS, row->kind, .name = name, .key = key, .detail = *columns ? columns : NULL});
    }
    buffer_free(&list);
    return done;
}

bool narrow_pair(compare_side *sides, const table_pair *pair, hashing h, differences *found,
                 const cf_observer *observer, cf_error *error)
{
    narrowing *n = allocate(sizeof *n, error);

    if (!n)
        return false;
    n->sides = sides;
    n->pair = pair;
    n->hashing = h;
    n->found = found;

    bool done = find_buckets(n, error) && open_cursors(n, error) && merge(n, observer, error) && add_findings(n, error);

    for (int side = SOURCE; side < SIDES; side++) {
        PQclear(n->cursors[side].rows);
        done = done && session_run(sides[side].leader, BACK_TO_READY, error);
    }
    free(n);
    return done;
}
