/* The differ's drafts are kept from one run to the next. */
#include "schema/model.h"

#include <stdlib.h>

static const cf_object *as_made(const target_model *model, schema_diff *s, const object_diff *d)
{
    bool is_plain = model->has_made_tables && d->level == FOLLOW_TABLES && diff_is(d, KIND_TABLE);
    cf_object *draft = is_plain ? draft_of(&s->memory, d->previous, 0) : NULL;

    for (int i = 0; draft && i < draft->part_count; i++) {
        draft_set(&s->memory, &draft_parts(draft)[i].traits, "generated", NULL);
        draft_set(&s->memory, &draft_parts(draft)[i].traits, "identity", NULL);
    }
    return draft ? draft : d->previous;
}

static const cf_object *assumed_state(const target_model *model, schema_diff *s, const object_diff *d)
{
    const cf_object *recorded = map_get(&model->objects, d->key);
    const cf_object *latest = d->previous ? d->previous : d->after;
    cf_object *draft = draft_of(&s->memory, recorded, 0);

    if (!draft || !latest) {
        bool is_older = d->described && !s->snapshot && d->level == FOLLOW_ALL;

        return map_get(&model->lacking, d->key) ? NULL
               : d->previous                    ? as_made(model, s, d)
               : is_older                       ? d->after
                                                : NULL;
    }

    /* Its table, its schema or its parent may have been renamed since. */
    if (d->previous || !d->has_rows || !d->previous_table) {
        draft->schema = latest->schema;
        draft->table = latest->table;
    } else {
        draft->schema = d->previous_table->schema;
    }
    if (object_trait(draft, "parents"))
        draft_copy(&s->memory, &draft->traits, latest->traits, "parents");
    return draft;
}

static void note_occupant(const target_model *model, schema_diff *s, const object_diff *d)
{
    const object_key *key = names_get(&model->kept, d->after);
    const cf_object *occupant = key ? map_get(&model->objects, *key) : NULL;
    object_diff *entry = occupant && !map_get(&s->by_key, *key) ? diff_add(s, *key, occupant) : NULL;

    if (entry) {
        entry->found = diff_own(s, cf_object_retain(occupant));
        entry->followed = entry->found != NULL;
    }
}

void model_match(const target_model *model, schema_diff *s)
{
    size_t count = BUFFER_COUNT(&s->all, object_diff *);
    cf_error ignored;

    for (size_t i = 0; i < count; i++) {
        object_diff *d = BUFFER_ITEMS(&s->all, object_diff *)[i];
        const char *schema = d->after ? d->after->schema : "";

        if (!d->followed)
            continue;
        d->found = assumed_state(model, s, d);
        if (d->found && d->after && d->previous && !d->stand_in)
            d->remade = diff_is_redefined(d);
        d->remade &= d->found != NULL;
        if (d->after)
            note_occupant(model, s, d);
        if (strcmp(schema, "public") == 0 || map_get(&model->schemas, schema_hash(schema)) ||
            (d->level == FOLLOW_ALL && !s->snapshot))
            s->memory.failed |= !map_put(&s->schemas, schema_hash(schema), d, &ignored);
    }
}

static bool note_kept(target_model *model, const object_diff *d, cf_error *error)
{
    for (unsigned space = 1; space <= SPACE_FUNCTION; space *= 2) {
        uint64_t hash = name_hash(d->actual, space);
        object_key *key = hash ? map_ensure(&model->kept, hash, sizeof *key, error) : NULL;

        if (hash && !key)
            return false;
        if (key)
            *key = d->key;
        if (hash && hash != name_hash(d->found, space))
            free(map_remove(&model->kept, name_hash(d->found, space)));
    }
    return true;
}

static bool record(target_model *model, schema_diff *s, const object_diff *d, cf_error *error)
{
    bool differs = d->actual && (d->level == FOLLOW_TABLES || !s->last);
    const cf_object *copy = differs ? cf_object_create(d->actual, error) : NULL;

    /* It was only taken to be there. */
    if (d->described && d->actual && !d->is_new && !s->snapshot && !map_get(&model->objects, d->key)) {
        cf_object_release(copy);
        return true;
    }
    map_remove(&model->lacking, d->key);
    if (differs && (!copy || (!d->after && !note_kept(model, d, error)))) {
        cf_object_release(copy);
        return false;
    }

    /* The drafts' texts may be the old copy's. */
    void *old = map_remove(&model->objects, d->key);
    bool done = copy ? map_put(&model->objects, d->key, (void *)copy, error)
                     : d->actual || !d->after || map_put(&model->lacking, d->key, model, error);

    if (old)
        diff_own(s, old);
    if (!done)
        cf_object_release(copy);
    return done;
}

bool model_record(target_model *model, const ddl_plan *p, cf_error *error)
{
    EACH_DIFF (d, &p->sorted) {
        if (!record(model, p->diff, d, error) ||
            (d->actual &&
             !map_put(&model->schemas, schema_hash(diff_is(d, KIND_SCHEMA) ? d->actual->name : d->actual->schema),
                      model, error)))
            return false;
    }
    return true;
}

bool model_note_lacking(target_model *model, uint32_t table_oid, cf_error *error)
{
    return map_put(&model->lacking, key_of(CATALOG_RELATION, table_oid), model, error);
}

bool model_lacks(const target_model *model, uint32_t table_oid)
{
    return map_get(&model->lacking, key_of(CATALOG_RELATION, table_oid)) != NULL;
}

const cf_object *model_table(const target_model *model, uint32_t oid)
{
    return map_get(&model->objects, key_of(CATALOG_RELATION, oid));
}

void model_free(target_model *model)
{
    map_free(&model->objects, object_release);
    map_free(&model->lacking, NULL);
    map_free(&model->kept, free);
    map_free(&model->schemas, NULL);
}
