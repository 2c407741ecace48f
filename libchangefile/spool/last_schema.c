/* Folds the schema's events, a file at a time, and passes over all rows. */
#include "spool/last_schema.h"

#include "spool/reading.h"

#include <stdlib.h>

/* A prune may replace the files meanwhile. */
enum { ATTEMPTS = 3 };

static void release_table(void *table)
{
    cf_table_release(table);
}

static bool take(last_schema *s, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN && (change->transaction->flags & CF_SNAPSHOT))
        last_schema_free(s);
    if (change->op == CF_OBJECT) {
        cf_object_release(map_remove(&s->objects, KEY_OF(change_object(change))));
        return !change->object || (map_put(&s->objects, KEY_OF(change->object), (void *)change->object, error) &&
                                   cf_object_retain(change->object));
    }
    if (change->op != CF_SCHEMA && change->op != CF_DROP)
        return true;

    uint32_t oid = change->table->oid;

    cf_table_release(map_remove(&s->tables, oid));
    map_remove(&s->left, oid);
    return change->op == CF_DROP ||
           (map_put(&s->tables, oid, (void *)change->table, error) && cf_table_retain(change->table) &&
            (!(change->flags & CF_LEFT) || map_put(&s->left, oid, s, error)));
}

static const bloom_filter *no_keys(void *empty, const cf_transaction *transaction, const cf_table *table)
{
    (void)transaction;
    (void)table;
    return empty;
}

static bool read_file(last_schema *s, const char *path, bloom_filter *empty, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    cf_step step = reader && cf_reader_add_path(reader, path, error) ? CF_MORE : CF_FAILED;

    if (reader) {
        cf_reader_want_objects(reader);
        reader_set_bloom_filters(reader, no_keys, empty);
    }
    for (const cf_change *change; step == CF_MORE && (step = cf_reader_next(reader, &change, error)) == CF_MORE;)
        if (!take(s, change, error))
            step = CF_FAILED;
    cf_reader_close(reader);
    return step == CF_DONE;
}

static bool read_files(last_schema *s, const char *directory, bloom_filter *empty, cf_error *error)
{
    sealed_ends ends = {0};
    listing files;
    uint64_t size;
    bool done = spool_list(directory, &files, error);

    last_schema_free(s);
    for (uint64_t number = done ? files.first : 0; done && number > 0 && number <= files.last; number++) {
        arena_reset(&ends.memory);
        done = batch_read_ends(directory, &files, number, &ends, &size, error) &&
               (ends.footer->objects == 0 ||
                read_file(s, batch_file(directory, number, number == files.base ? BATCH_BASE : BATCH_SEALED).text,
                          empty, error));
    }
    sealed_ends_free(&ends);
    return done;
}

bool last_schema_read(last_schema *s, const char *directory, cf_error *error)
{
    bloom_filter *empty = allocate(sizeof *empty, error);
    bool done = false;

    for (int attempt = 0; empty && !done && attempt < ATTEMPTS; attempt++)
        done = read_files(s, directory, empty, error);
    free(empty);
    return done;
}

bool last_schema_read_file(last_schema *s, const char *path, cf_error *error)
{
    bloom_filter *empty = allocate(sizeof *empty, error);
    bool done = empty && read_file(s, path, empty, error);

    free(empty);
    return done;
}

void last_schema_free(last_schema *s)
{
    map_free(&s->objects, object_release);
    map_free(&s->tables, release_table);
    map_free(&s->left, NULL);
}
