/* Each is kept as its entry in a diff, with only what lasts of that. */
#include "schema/pending.h"

#include "codec/table.h"

#include <stdlib.h>

object_diff *pending_recall(const pending_objects *waiting, schema_diff *s, object_key key)
{
    const object_diff *kept = map_get(&waiting->by_key, key);
    object_diff *d = map_get(&s->by_key, key);

    if (d || !kept || !(d = diff_add(s, key, kept->after)))
        return d;
    *d = *kept;
    d->previous = d->after = diff_own(s, cf_object_retain(kept->after));
    d->before = kept->before ? diff_own(s, cf_object_retain(kept->before)) : NULL;
    return d;
}

void pending_recall_on_table(const pending_objects *waiting, schema_diff *s, uint32_t table_oid)
{
    const buffer *keys = map_get(&waiting->by_table, table_oid);

    for (size_t i = 0; keys && i < BUFFER_COUNT(keys, object_key); i++)
        pending_recall(waiting, s, BUFFER_ITEMS(keys, object_key)[i]);
}

void pending_recall_all(const pending_objects *waiting, schema_diff *s)
{
    const object_diff *kept;

    for (size_t at = 0; (kept = map_next(&waiting->by_key, &at));)
        pending_recall(waiting, s, kept->key);
}

static void free_entry(void *entry)
{
    object_diff *kept = entry;

    if (kept) {
        cf_object_release(kept->before);
        cf_object_release(kept->after);
        cf_table_release(kept->table);
    }
    free(kept);
}

static bool note_table(pending_objects *waiting, const object_diff *d, cf_error *error)
{
    uint32_t table_oid = d->key & TARGETS_OWN ? 0 : d->after->table_oid;
    buffer *keys = map_ensure(&waiting->by_table, table_oid, sizeof *keys, error);

    if (keys && !map_get(&waiting->by_key, d->key))
        BUFFER_PUSH(keys, d->key);
    return keys && buffer_check(keys, error) &&
           (d->actual || !d->wanted || d->due || !(diff_is(d, KIND_KEY) || diff_is(d, KIND_INDEX)) ||
            map_put(&waiting->keyless, table_oid, waiting, error));
}

static bool keep(pending_objects *waiting, const object_diff *d, cf_error *error)
{
    object_diff *kept = note_table(waiting, d, error) ? allocate(sizeof *kept, error) : NULL;

    if (!kept)
        return false;
    *kept = (object_diff){.key = d->key,
                          .kind = d->kind,
                          .level = d->level,
                          .before = cf_object_retain(d->source_before),
                          .after = cf_object_retain(d->source_after),
                          .table = cf_table_retain(d->table),
                          .described = d->described,
                          .followed = true,
                          .wanted = d->wanted,
                          .stand_in = d->stand_in,
                          .is_new = d->is_new,
                          .has_new_code = d->has_new_code};
    free_entry(map_remove(&waiting->by_key, d->key));
    if (map_put(&waiting->by_key, d->key, kept, error))
        return true;
    free_entry(kept);
    return false;
}

bool pending_keep(pending_objects *waiting, const schema_diff *s, cf_error *error)
{
    if (s->last) {
        pending_free(waiting);
        return true;
    }
    EACH_DIFF (d, &s->all) {
        bool waits = d->followed && d->after && (d->actual || d->wanted) &&
                     (!d->described || d->is_new || s->snapshot || !d->actual);

        if (waits && !keep(waiting, d, error))
            return false;
        if (!waits)
            free_entry(map_remove(&waiting->by_key, d->key));
    }
    return true;
}

bool pending_forget_source(pending_objects *waiting, cf_error *error)
{
    map before = waiting->by_key;
    object_diff *kept;
    bool done = true;

    waiting->by_key = (map){0};
    pending_free(waiting);
    for (size_t at = 0; (kept = map_next(&before, &at));)
        if (!(kept->key & TARGETS_OWN) ||
            !(done = done && note_table(waiting, kept, error) && map_put(&waiting->by_key, kept->key, kept, error)))
            free_entry(kept);
    map_free(&before, NULL);
    return done;
}

void pending_free(pending_objects *waiting)
{
    map_free(&waiting->by_key, free_entry);
    map_free(&waiting->by_table, buffer_release);
    map_free(&waiting->keyless, NULL);
}
