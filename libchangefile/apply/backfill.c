/* Reads the input again from its beginning, and compacts those tables into a temporary file. */
#include "apply/backfill.h"

#include "base/file.h"
#include "history/compact.h"

#include <stdio.h>
#include <unistd.h>

/* A second reader of the same input. */
typedef struct rereading {
    cf_selector *selector;
    cf_reader *reader;
} rereading;

static bool reread(rereading *again, const backfill *b, position end, cf_error *error)
{
    const buffer *origins = &reader_selector(b->input)->origins;
    const buffer *paths = reader_paths(b->input);
    char bound[sizeof(cf_label) + 16];

    snprintf(bound, sizeof bound, "%u:%s", end.epoch, cf_lsn_label(end.end_lsn).text);

    bool done = (again->selector = cf_selector_create(error)) && cf_selector_add(again->selector, CF_END, bound, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(origins, char *); i++)
        done = cf_selector_add(again->selector, CF_ORIGINS, BUFFER_ITEMS(origins, const char *)[i], error);
    done = done && (again->reader = cf_reader_create(again->selector, error));
    for (size_t at = 0; done && at < paths->size; at += strlen(paths->data + at) + 1)
        done = cf_reader_add_path(again->reader, paths->data + at, error);
    return done;
}

static void rereading_close(rereading *again)
{
    cf_reader_close(again->reader);
    cf_selector_free(again->selector);
}

static bool is_selected(void *context, const cf_table *table)
{
    return selector_takes_name(reader_selector(((backfill *)context)->input), table);
}

static bool is_wanted(void *context, const cf_table *table)
{
    return map_get(&((backfill *)context)->wanted, table->oid) != NULL;
}

bool backfill_want(backfill *b, const cf_table *table, cf_error *error)
{
    for (int i = 0; i < table->ancestor_count; i++)
        if (!map_put(&b->wanted, table->ancestors[i].oid, b, error))
            return false;
    return map_put(&b->wanted, table->oid, b, error);
}

static bool note_table(stale_tables *stale, const cf_change *change, cf_error *error)
{
    if (!change->table || (op_is_schema(change->op) && change_ends_staleness(change)))
        return stale_take(stale, change, error);
    return stale_enter(stale, change, "it was left out, and the input lacks its earlier rows", error);
}

bool backfill_want_named(backfill *b, const char *names, position at, stale_tables *stale, cf_error *error)
{
    rereading again = {0};
    const cf_change *change;
    const stale_table *found;
    cf_step step = CF_FAILED;

    if (reread(&again, b, at, error) && cf_selector_add(again.selector, CF_TABLES, names, error)) {
        cf_reader_set_filter(again.reader, is_selected, b);
        while ((step = cf_reader_next(again.reader, &change, error)) == CF_MORE && note_table(stale, change, error))
            continue;
    }
    rereading_close(&again);
    for (size_t i = 0; step == CF_DONE && (found = map_next(&stale->by_oid, &i));)
        step = backfill_want(b, found->table, error) ? CF_DONE : CF_FAILED;
    return step == CF_DONE;
}

static bool fold(backfill *b, position at, cf_error *error)
{
    cf_rewrite_options options = {.output = {.write = file_write_temporary, .context = &b->fd},
                                  .observer = {b->observer->context, .should_stop = b->observer->should_stop}};
    rereading again = {0};
    rewrite w;
    bool done = reread(&again, b, at, error);

    if (done) {
        cf_reader_set_filter(again.reader, is_wanted, b);
        done = rewrite_open(&w, &options, NULL, error);
        w.assumes_snapshot = true;
        done = rewrite_close(&w, done && compact_into(&w, again.reader, NULL, error), error);
    }
    rereading_close(&again);
    return done;
}

static bool read_folded(backfill *b, cf_error *error)
{
    if (!(b->folded = cf_reader_create(NULL, error)))
        return false;
    cf_reader_want_objects(b->folded);
    cf_reader_set_filter(b->folded, is_selected, b);
    return (lseek(b->fd, 0, SEEK_SET) == 0 || fail_errno(error, "could not read " TEMPORARY_FILE_NAME)) &&
           cf_reader_add_fd(b->folded, b->fd, TEMPORARY_FILE_NAME, error);
}

static void close_folded(backfill *b)
{
    if (b->folded)
        file_close(&b->fd);
    cf_reader_close(b->folded);
    b->folded = NULL;
}

bool backfill_prepare(backfill *b, const cf_source *source, position at, cf_error *error)
{
    b->source = *source;
    b->source.epoch = at.epoch;
    b->source.timeline = at.timeline;
    b->transaction =
        (cf_transaction){.flags = CF_RESNAPSHOT, .commit_lsn = at.end_lsn, .end_lsn = at.end_lsn, .time = at.time};

    bool is_folded = (b->fd = file_temporary(error)) >= 0 && fold(b, at, error);
    bool done = is_folded ? read_folded(b, error) : error->code == CF_ERROR_REFUSED;

    if (!b->folded)
        file_close(&b->fd);
    map_free(&b->wanted, NULL);
    return done;
}

/* What follows no CF_REPLACE is only a part of its table's rows. */
static bool is_given(backfill *b, const cf_change *change)
{
    if (change->op == CF_OBJECT || change->op == CF_SEQUENCE)
        return selector_takes_change(reader_selector(b->input), change);
    return change->op != CF_GAP && (!op_is_row(change->op) || change->op == CF_ROW);
}

cf_step backfill_next(backfill *b, const cf_change **change, cf_error *error)
{
    cf_step step;

    while ((step = cf_reader_next(b->folded, change, error)) == CF_MORE && !is_given(b, *change))
        continue;
    if (step != CF_MORE) {
        close_folded(b);
        return step;
    }
    b->change = **change;
    b->source.format = b->change.source->format;
    b->change.source = &b->source;
    b->change.transaction = &b->transaction;
    b->change.flags = 0;
    if (b->change.op == CF_COMMIT)
        close_folded(b);
    *change = &b->change;
    return CF_MORE;
}

void backfill_free(backfill *b)
{
    close_folded(b);
    map_free(&b->wanted, NULL);
}
