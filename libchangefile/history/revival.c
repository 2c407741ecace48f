/* An object comes back if it hangs together with such a table, and all that it needs is still as it was. */
#include "history/revival.h"

#include "codec/draft.h"
#include "codec/object.h"
#include "render/object_words.h"

#include <stdlib.h>
#include <xxhash.h>

typedef struct revived_table {
    const cf_table *table;
    cf_lsn commit_lsn;
    cf_lsn end_lsn;
} revived_table;

typedef struct dropped_object {
    const cf_object *object;
    change_mark after;
    cf_lsn end_lsn;
    bool is_chosen;
    bool is_apart;    /* its transaction dropped no such table, so it comes back only if it is needed */
    bool is_outdated; /* its definition names something that has changed since */
    bool is_left;     /* it is, or needs, a dropped table that does not come back */
} dropped_object;

enum { WHOLE = 0, NAME = -1, ANY_SCHEMA = 0 };
static const char PASSED_OVER, CREATED;

#define EACH_DROPPED(d, v)                                                                                             \
    for (dropped_object **at = BUFFER_ITEMS(&(v)->objects, dropped_object *), *(d);                                    \
         at && at < BUFFER_ITEMS(&(v)->objects, dropped_object *) + BUFFER_COUNT(&(v)->objects, dropped_object *) &&   \
         ((d) = *at);                                                                                                  \
         at++)

static uint64_t change_key(object_key key, int64_t part)
{
    return XXH3_64bits_withSeed(&key, sizeof key, (uint64_t)part);
}

static bool note_change(revival *v, object_key key, int64_t part, change_mark last, cf_error *error)
{
    change_mark *mark = map_ensure(&v->changes, change_key(key, part), sizeof *mark, error);

    if (mark)
        *mark = last;
    return mark != NULL;
}

static bool has_changed(const revival *v, object_key key, int64_t part, const dropped_object *since)
{
    const change_mark *mark = map_get(&v->changes, change_key(key, part));

    return mark && *mark >= since->after;
}

/* A partition needs the whole of its parent, whose columns may have been rewritten in its absence. */
static bool note_changes(revival *v, const cf_object *before, const cf_object *after, change_mark last, cf_error *error)
{
    object_key key = KEY_OF(before);
    bool is_changed = before->catalog == CATALOG_RELATION && after && after->part_count != before->part_count;

    if (!after || strcmp(before->name, after->name) != 0 || strcmp(before->schema, after->schema) != 0)
        return note_change(v, after && before->catalog == CATALOG_SCHEMA ? ANY_SCHEMA : key, NAME, last, error);
    for (const cf_part *was = before->parts; was < before->parts + before->part_count; was++) {
        const cf_part *now = object_part_numbered(after, was->number);
        bool is_gone = !now || strcmp(now->name, was->name) != 0;

        is_changed |= is_gone || (object_trait(after, "partition_key") &&
                                  !same_text(part_trait(was, "writer_id"), part_trait(now, "writer_id")));
        if (is_gone && !note_change(v, key, was->number, last, error))
            return false;
    }
    return !is_changed || note_change(v, key, WHOLE, last, error);
}

static bool keep_dropped(revival *v, const cf_change *change, change_mark last, cf_error *error)
{
    dropped_object *d = map_ensure(&v->by_key, KEY_OF(change->previous_object), sizeof *d, error);

    if (!d)
        return false;
    if (!d->object)
        buffer_append(&v->objects, &d, sizeof(dropped_object *));
    object_assign(&d->object, change->previous_object);
    d->after = last;
    d->end_lsn = change->transaction->end_lsn;
    return buffer_check(&v->objects, error);
}

static bool take_drop(revival *v, const cf_change *change, cf_error *error)
{
    if (map_get(&v->created, change->table->oid))
        return map_put(&v->created, change->table->oid, (void *)&PASSED_OVER, error);

    revived_table *t = buffer_extend(&v->tables, sizeof *t);

    if (t)
        *t = (revived_table){cf_table_retain(change->table), change->transaction->commit_lsn,
                             change->transaction->end_lsn};
    return (t || fail_memory(error)) && map_put(&v->revived, change->table->oid, (void *)change->table, error);
}

bool revival_take(revival *v, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    if (change->op == CF_SCHEMA && is_selected && (change->flags & CF_CREATED))
        return map_put(&v->created, change->table->oid, (void *)&CREATED, error);
    if (change->op == CF_DROP && is_selected)
        return take_drop(v, change, error);
    if (change->op != CF_OBJECT && change->op != CF_SEQUENCE)
        return true;
    if (!change->object && is_selected)
        return keep_dropped(v, change, last, error);
    return held_take_sample(&v->samples, change, error) &&
           (!change->previous_object || (v->objects.size == 0 && !is_selected) ||
            note_changes(v, change->previous_object, change->object, last, error));
}

bool revival_passes_over(const revival *v, uint32_t oid)
{
    return map_get(&v->created, oid) == &PASSED_OVER;
}

bool revival_has_table(const revival *v, uint32_t oid)
{
    return map_get(&v->revived, oid) != NULL;
}

static bool is_revived_table(const revival *v, const cf_object *object)
{
    return object->catalog == CATALOG_RELATION && revival_has_table(v, object->oid);
}

static bool went_with_a_table(const revival *v, const dropped_object *d)
{
    for (size_t i = 0; i < BUFFER_COUNT(&v->tables, revived_table); i++)
        if (BUFFER_ITEMS(&v->tables, revived_table)[i].end_lsn == d->end_lsn)
            return true;
    return false;
}

static void judge_alone(const revival *v, dropped_object *d)
{
    const cf_object *object = d->object;

    d->is_chosen = is_revived_table(v, object);
    d->is_apart = !went_with_a_table(v, d);
    d->is_left = !d->is_chosen && object_is(object, "table") && !object_trait(object, "unlogged");
    d->is_outdated = has_changed(v, ANY_SCHEMA, NAME, d);
    for (const cf_need *need = object->needs; need < object->needs + object->need_count; need++)
        d->is_outdated |= !map_get(&v->by_key, KEY_OF(need)) &&
                          (has_changed(v, KEY_OF(need), NAME, d) || has_changed(v, KEY_OF(need), need->column, d));
}

static bool raise_flag(bool *flag, bool value)
{
    bool is_news = value && !*flag;

    *flag |= value;
    return is_news;
}

/* What cannot come back keeps its dependents away. Of the rest, each that is chosen draws in its neighbours. */
static void spread(const revival *v, bool of_choice)
{
    for (bool has_news = true; has_news;) {
        has_news = false;
        EACH_DROPPED (d, v) {
            for (int i = 0; i < d->object->need_count; i++) {
                dropped_object *needed = map_get(&v->by_key, KEY_OF(&d->object->needs[i]));

                if (needed && !of_choice) {
                    has_news |= raise_flag(&d->is_left, needed->is_left);
                    has_news |= raise_flag(&d->is_outdated, needed->is_outdated);
                } else if (needed) {
                    has_news |= raise_flag(&d->is_chosen, needed->is_chosen && !d->is_apart);
                    has_news |= raise_flag(&needed->is_chosen, d->is_chosen && !d->is_left && !d->is_outdated);
                }
            }
        }
    }
}

static bool fail_outdated(const revival *v, const dropped_object *d, cf_error *error)
{
    const revived_table *t = BUFFER_ITEMS(&v->tables, revived_table);

    while (t->table->oid != d->object->oid)
        t++;
    fail(error, CF_ERROR_REFUSED, "cannot undo the drop of table %s: %s", t->table->label,
         d->is_left ? "it needs something that was dropped too, and is not selected"
                    : "something that its definition names has been changed or dropped since");
    return with_facts(error, CF_REASON_TABLE_DROPPED, t->table->label, cf_lsn_label(t->commit_lsn).text);
}

static void warn_of_absence(const dropped_object *d, const char *encoding, const cf_observer *observer)
{
    cf_text text = {0};
    buffer name = {0};

    append_object_name(&text, &name, d->object, encoding);
    observer_log(observer, "warning: %s is not brought back: %s", buffer_text(&name),
                 d->is_left ? "it needs something that stays dropped" : "something that it names has changed since");
    buffer_free(&name);
    text_clear(&text);
}

bool revival_choose(revival *v, const char *encoding, const cf_observer *observer, cf_error *error)
{
    EACH_DROPPED (d, v)
        judge_alone(v, d);
    spread(v, false);
    spread(v, true);
    EACH_DROPPED (d, v)
        if (is_revived_table(v, d->object) && (d->is_left || d->is_outdated))
            return fail_outdated(v, d, error);
    EACH_DROPPED (d, v) {
        const dropped_object *host = map_get(&v->by_key, key_of(CATALOG_RELATION, d->object->table_oid));

        if (d->is_chosen && (d->is_left || d->is_outdated) && !(host && host->is_left))
            warn_of_absence(d, encoding, observer);
        d->is_chosen &= !d->is_left && !d->is_outdated;
        if (d->is_chosen && object_is(d->object, "sequence") && !owned_add(&v->owned, d->object, &v->revived, error))
            return false;
    }
    return true;
}

bool revival_give_needs(const revival *v, bool (*take)(void *, const cf_need *, cf_error *), void *context,
                        cf_error *error)
{
    EACH_DROPPED (d, v) {
        for (int i = 0; d->is_chosen && i < d->object->need_count; i++)
            if (!map_get(&v->by_key, KEY_OF(&d->object->needs[i])) && !take(context, &d->object->needs[i], error))
                return false;
    }
    return true;
}

bool revival_give_schema(const revival *v, change_sink sink, void *context, cf_error *error)
{
    const revived_table *tables = BUFFER_ITEMS(&v->tables, revived_table);
    size_t count = BUFFER_COUNT(&v->tables, revived_table);
    size_t given = 0;

    /* Parents come before their partitions. */
    for (int depth = 0; given < count; depth++) {
        for (size_t i = 0; i < count; i++) {
            cf_change created = {.op = CF_SCHEMA, .flags = CF_CREATED, .table = tables[i].table, .starts_run = !given};

            if (tables[i].table->ancestor_count != depth)
                continue;
            if (!sink(context, &created, error))
                return false;
            given++;
        }
    }
    EACH_DROPPED (d, v) {
        cf_change created = {.op = CF_OBJECT,
                             .flags = CF_CREATED,
                             .object = d->object,
                             .table = map_get(&v->revived, d->object->table_oid)};

        if (d->is_chosen && !sink(context, &created, error))
            return false;
    }
    return true;
}

typedef struct sample_sink {
    const revival *revival;
    change_sink sink;
    void *context;
} sample_sink;

static bool give_sample(void *context, const cf_change *change, cf_error *error)
{
    const sample_sink *s = context;
    const dropped_object *d = map_get(&s->revival->by_key, KEY_OF(change->object));

    return !d || !d->is_chosen || s->sink(s->context, change, error);
}

bool revival_give_samples(revival *v, change_sink sink, void *context, cf_error *error)
{
    return owned_raise_samples(&v->owned, &v->samples, error) &&
           held_give_samples(&v->samples, false, give_sample, &(sample_sink){v, sink, context}, error);
}

static void free_dropped(void *entry)
{
    cf_object_release(((dropped_object *)entry)->object);
    free(entry);
}

void revival_clear(revival *v)
{
    for (size_t i = 0; i < BUFFER_COUNT(&v->tables, revived_table); i++)
        cf_table_release(BUFFER_ITEMS(&v->tables, revived_table)[i].table);
    buffer_free(&v->tables);
    buffer_free(&v->objects);
    map_free(&v->by_key, free_dropped);
    map_free(&v->changes, free);
    map_free(&v->created, NULL);
    map_free(&v->revived, NULL);
    held_free(&v->samples);
    owned_free(&v->owned);
    *v = (revival){0};
}
