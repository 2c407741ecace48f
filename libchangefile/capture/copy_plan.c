/* Sizes the pieces so that each job gets several, and a helper can hold a whole one until its turn comes. */
#include "capture/copy_plan.h"

enum {
    SMALL_TABLE_BYTES = 64 * 1024,
    SMALLEST_RANGE_BYTES = 1024 * 1024,
    ALL_RANGES_BYTES = 48 * 1024 * 1024, /* of those that are copied at one time */
    PIECES_PER_JOB = 8,
};

enum { IS_HEAP, PAGES, BYTES };

/* Only a heap is known to have ranges, and to give its rows in the same order each time. */
#define SIZES_SQL                                                                                                      \
    "SELECT relam = (SELECT oid FROM pg_am WHERE amname = 'heap'), main / current_setting('block_size')::int,"         \
    " main + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0)"                                                  \
    " FROM unnest($1::oid[]) WITH ORDINALITY u(id, place), pg_relation_size(id) main,"                                 \
    " LATERAL (SELECT relam, reltoastrelid FROM pg_class WHERE oid = id OFFSET 0) c ORDER BY place"

copy_budget copy_budget_for(int jobs)
{
    size_t range = ALL_RANGES_BYTES / (size_t)jobs;

    return (copy_budget){.range_bytes = range,
                         .block_weight = range / 2,
                         .far_ahead_bytes = range / 2,
                         .most_held_bytes = range / 2 + range};
}

static PGresult *ask_sizes(session *sql, const buffer *tables, cf_error *error)
{
    buffer oids = {0};

    buffer_char(&oids, '{');
    for (size_t i = 0; i < BUFFER_COUNT(tables, cf_table *); i++)
        buffer_printf(&oids, "%s%u", i ? "," : "", BUFFER_ITEMS(tables, const cf_table *)[i]->oid);
    buffer_char(&oids, '}');

    const char *array = buffer_text(&oids);
    PGresult *sizes = buffer_check(&oids, error) ? session_query(sql, error, SIZES_SQL, array, NULL) : NULL;

    buffer_free(&oids);
    return sizes;
}

static uint64_t choose_range_bytes(const PGresult *sizes, int jobs)
{
    uint64_t largest = copy_budget_for(jobs).range_bytes;
    uint64_t bytes = 0;

    for (int i = 0; i < PQntuples(sizes); i++)
        bytes += field_number(sizes, i, BYTES);
    bytes /= (uint64_t)jobs * PIECES_PER_JOB;
    return bytes < SMALLEST_RANGE_BYTES ? SMALLEST_RANGE_BYTES : bytes > largest ? largest : bytes;
}

static bool may_cut(const copy_planner *p, const cf_table *table)
{
    bool is_trusted;
    cf_error cause;

    if (copy_guard_ask(p->guard, p->observer, table, &is_trusted, &cause)) {
        if (!is_trusted)
            observer_log(p->observer, "table %s is copied whole, since its ranges would run code that is not trusted",
                         table->label);
    } else if (cause.reason != CF_REASON_UNTRUSTED && !observer_stops(p->observer)) {
        observer_log(p->observer, "warning: table %s is copied whole: %s", table->label, cause.message);
    }
    return is_trusted;
}

static void add_pieces(copy_piece piece, uint64_t pages, uint64_t count, buffer *pieces)
{
    for (uint64_t i = 0; i < count; i++) {
        piece.pages =
            (page_range){(uint32_t)(pages * i / count), i + 1 < count ? (uint32_t)(pages * (i + 1) / count) : 0};
        BUFFER_PUSH(pieces, piece);
    }
}

bool copy_plan(const copy_planner *p, const buffer *tables, buffer *pieces, cf_error *error)
{
    PGresult *sizes = ask_sizes(p->sql, tables, error);
    uint64_t range_bytes = choose_range_bytes(sizes, p->jobs);
    bool has_asked = false;

    for (int i = 0; i < PQntuples(sizes); i++) {
        const cf_table *table = BUFFER_ITEMS(tables, const cf_table *)[i];
        uint64_t pages = field_number(sizes, i, PAGES);
        uint64_t bytes = field_number(sizes, i, BYTES);
        uint64_t count = (bytes + range_bytes - 1) / range_bytes;

        /* The guard must get its connection before the helpers take the last. */
        if (!has_asked && copy_best_form(table) == COPY_QUERY) {
            copy_guard_ask(p->guard, p->observer, table, &(bool){false}, &(cf_error){0});
            has_asked = true;
        }
        if (!field_flag(sizes, i, IS_HEAP))
            continue;
        count = count < pages ? count : pages;
        add_pieces((copy_piece){.table = table,
                                .version = spool_table_version(p->spool, table),
                                .is_small = bytes <= SMALL_TABLE_BYTES},
                   pages, count > 1 && may_cut(p, table) ? count : 1, pieces);
    }
    PQclear(sizes);
    return sizes && buffer_check(pieces, error);
}
