/* One transaction: the tables, the objects, and a message with the fingerprints. */
#include "capture/baseline.h"

#include "codec/change.h"
#include "spool/access.h"
#include "stream/writer.h"

#include <changefile/reader.h>

#include <unistd.h>

static void release_table(void *table)
{
    cf_table_release(table);
}

void baseline_free(baseline *b)
{
    map_free(&b->tables, release_table);
    fingerprints_free(&b->prints);
}

static bool take(void *context, const cf_change *change, cf_error *error)
{
    baseline *b = context;

    b->lsn = change->transaction->end_lsn;
    if (change->op == CF_MESSAGE)
        return fingerprints_load(&b->prints, (span){change->content, change->content_size}, error);
    return change->op != CF_SCHEMA || map_get(&b->tables, change->table->oid) ||
           (map_put(&b->tables, change->table->oid, (void *)change->table, error) && cf_table_retain(change->table));
}

static bool read_file(const char *path, bool with_objects, change_sink sink, void *context, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    cf_step step = reader && cf_reader_add_path(reader, path, error) ? CF_MORE : CF_FAILED;

    if (reader && with_objects)
        cf_reader_want_objects(reader);
    for (const cf_change *change; step == CF_MORE && (step = cf_reader_next(reader, &change, error)) == CF_MORE;)
        if (!sink(context, change, error))
            step = CF_FAILED;
    cf_reader_close(reader);
    return step == CF_DONE;
}

bool baseline_read(baseline *b, const char *directory, cf_error *error)
{
    baseline_free(b);
    return read_file(spool_file(directory, CATALOG_FILE).text, false, take, b, error) ||
           with_hint(error, "Without it, nothing tells what DDL has changed. Start a new spool in another directory.");
}

bool baseline_write(baseline_draft *d, const cf_change *change, cf_error *error)
{
    cf_change placed = *change;

    placed.source = &d->source;
    placed.transaction = &d->transaction;
    return writer_write(d->file, &placed, error);
}

bool baseline_begin(baseline_draft *d, const char *directory, const cf_source *source, cf_lsn lsn, cf_error *error)
{
    spool_path path = spool_file(directory, CATALOG_DRAFT_FILE);
    file_access access;

    d->source = *source;
    d->transaction = (cf_transaction){.flags = CF_SNAPSHOT, .commit_lsn = lsn, .end_lsn = lsn};
    return access_find(directory, &access, error) &&
           (d->file =
                writer_create(&(cf_output){.path = path.text, .overwrite = true}, source, NULL, &access, error)) &&
           baseline_write(d, &(cf_change){.op = CF_BEGIN}, error);
}

bool baseline_finish(baseline_draft *d, cf_error *error)
{
    cf_change prints = {.op = CF_MESSAGE,
                        .prefix = "fingerprints",
                        .content = d->prints.bytes.data,
                        .content_size = d->prints.bytes.size};

    return baseline_write(d, &prints, error) && baseline_write(d, &(cf_change){.op = CF_COMMIT}, error) &&
           cf_writer_finish(d->file, error);
}

void baseline_close(baseline_draft *d)
{
    cf_writer_close(d->file);
    fingerprints_free(&d->prints);
}

typedef struct amendment {
    baseline_draft draft;
    const char *directory;
} amendment;

static bool take_over(void *context, const cf_change *change, cf_error *error)
{
    amendment *a = context;

    if (change->op == CF_BEGIN)
        return baseline_begin(&a->draft, a->directory, change->source, change->transaction->end_lsn, error);
    if (change->op == CF_COMMIT)
        return baseline_finish(&a->draft, error);
    return !op_is_schema(change->op) || baseline_write(&a->draft, change, error);
}

bool baseline_amend(const char *directory, const fingerprints *prints, cf_error *error)
{
    amendment a = {.directory = directory};
    spool_path path = spool_file(directory, CATALOG_FILE);
    bool done = fingerprints_load(&a.draft.prints, buffer_span(&prints->bytes), error) &&
                read_file(path.text, true, take_over, &a, error) &&
                file_rename(spool_file(directory, CATALOG_DRAFT_FILE).text, path.text, error);

    baseline_close(&a.draft);
    return done;
}

/* No commit ends where a snapshot does. */
bool baseline_settle(spool_writer *spool, const char *directory, cf_error *error)
{
    spool_path path = spool_file(directory, CATALOG_DRAFT_FILE);
    baseline next = {0};

    if (access(path.text, F_OK) != 0)
        return true;

    bool done = read_file(path.text, false, take, &next, error);

    baseline_free(&next);
    if (!done)
        return false;
    if (spool_control(spool)->ready && next.lsn != spool_reached(spool).last_lsn)
        return file_remove(path.text, error);
    return spool_record_schema(spool, false, spool_control(spool)->ready ? next.lsn : 0, error) &&
           file_rename(path.text, spool_file(directory, CATALOG_FILE).text, error);
}
