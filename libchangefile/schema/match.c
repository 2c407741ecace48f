/*
 * A table is known by the OID that it was bound to. All else is known by the name that it had before the change, so
 * the target stores nothing for it.
 */
#include "schema/match.h"

#include "schema/numbering.h"
#include "schema/stand_ins.h"

#include <stdlib.h>

typedef struct matcher {
    schema_sync *sync;
    schema_diff *diff;
    map by_name; /* of the target's objects */
    map by_key;
    map primary_keys; /* by the table's OID */
    map claims;       /* the target's key to the entry that it stands for */
    map wanted;       /* names to the entries that will have them */
} matcher;

static void put(matcher *m, map *into, uint64_t key, const void *value)
{
    cf_error ignored;

    m->diff->memory.failed |= !map_put(into, key, (void *)value, &ignored);
}

static bool is_looked_for(const object_diff *d)
{
    return diff_state(d) && (d->followed || (diff_is(d, KIND_TABLE) && object_trait(d->after, "extension") &&
                                             (!d->previous || kind_of(d->previous))));
}

static const cf_object *named(matcher *m, const char *kind, const char *schema, const char *name)
{
    return arena_copy(&m->diff->memory, &(cf_object){.kind = kind, .schema = schema, .name = name, .table = ""},
                      sizeof(cf_object));
}

static const tracked_table *tracked_of(const matcher *m, uint32_t oid)
{
    return m->diff->again ? NULL : map_get(&m->sync->tracked, oid);
}

static const char *unquoted(matcher *m, const char **at)
{
    buffer name = {0};

    for (++*at; **at && (**at != '"' || *++*at == '"'); ++*at)
        buffer_char(&name, **at);

    const char *text = arena_take_text(&m->diff->memory, &name);

    buffer_free(&name);
    return text;
}

/* Of its first, as the describer or the mapping has it. */
static const cf_object *parent_name(matcher *m, const object_diff *d)
{
    const char *at = object_trait(d->after, "parents");

    if (at && d->table && d->table->ancestor_count > 0) {
        table_place place = sync_place(m->sync, d->table, 0);

        return named(m, "table", place.schema, place.name);
    }

    const char *schema = at && *at == '"' ? unquoted(m, &at) : NULL;

    if (!schema || *at++ != '.' || *at != '"')
        return NULL;
    return named(m, "table", schema, unquoted(m, &at));
}

static void ask_for(matcher *m, const object_diff *d, buffer *names, buffer *keys)
{
    const tracked_table *tracked = diff_is(d, KIND_TABLE) ? tracked_of(m, (uint32_t)d->key) : NULL;
    bool may_be_new = d->after && *d->after->schema && !diff_has(d, KIND_ON_TABLE);
    const cf_object *states[] = {d->after, m->diff->again || d->previous == d->after ? NULL : d->previous,
                                 parent_name(m, d), may_be_new ? named(m, "schema", "", d->after->schema) : NULL};
    object_key key = key_of(CATALOG_RELATION, tracked ? tracked->target_oid : 0);

    for (size_t i = 0; i < LENGTH(states); i++)
        buffer_append(names, &states[i], states[i] ? sizeof(cf_object *) : 0);
    if (tracked && tracked->target_oid)
        BUFFER_PUSH(keys, key);
}

static bool look(matcher *m, cf_error *error)
{
    schema_diff *s = m->diff;
    object_describer *describer = m->sync->target.describer;
    buffer names = {0};
    buffer keys = {0};

    EACH_DIFF (d, &s->all) {
        d->found = NULL;
        if (is_looked_for(d))
            ask_for(m, d, &names, &keys);
    }
    objects_release(&s->found);
    map_free(&s->schemas, NULL);

    bool done = objects_named(describer, &names, &keys, error) && objects_describe(describer, &keys, &s->found, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&s->found, cf_object *); i++) {
        const cf_object *found = BUFFER_ITEMS(&s->found, const cf_object *)[i];

        names_put(s, &m->by_name, found, found);
        put(m, &m->by_key, KEY_OF(found), found);
        put(m, &s->schemas, schema_hash(found->catalog == CATALOG_SCHEMA ? found->name : found->schema), found);
        if (object_trait(found, "primary"))
            put(m, &m->primary_keys, found->table_oid, found);
    }
    buffer_free(&names);
    buffer_free(&keys);
    return done;
}

static void claim(matcher *m, object_diff *d, const cf_object *found)
{
    const tracked_table *tracked = diff_is(d, KIND_TABLE) ? tracked_of(m, (uint32_t)d->key) : NULL;

    put(m, &m->claims, KEY_OF(found), d);
    d->found = found->part_count
                   ? number_parts(m->diff, d, found, tracked && tracked->target_oid == found->oid ? tracked : NULL)
                   : found;
}

/* An index and a key of the same name stand for each other. */
static const cf_object *unclaimed(const matcher *m, const cf_object *state)
{
    const cf_object *found = state ? names_get(&m->by_name, state) : NULL;
    const object_kind *kind = found ? kind_of(found) : NULL;
    bool is_alike =
        kind && (same_text(found->kind, state->kind) || (kind->flags & kind_of(state)->flags & KIND_BINDS_ROWS));

    return is_alike && !map_get(&m->claims, KEY_OF(found)) &&
                   (!(kind->flags & KIND_ON_TABLE) || same_text(found->table, state->table))
               ? found
               : NULL;
}

static bool has_name_of(const cf_object *a, const cf_object *b)
{
    return same_text(a->name, b->name) && same_text(a->schema, b->schema);
}

static bool has_shape(const cf_object *found, const cf_object *state)
{
    bool may_have_more = object_is(state, "enum") || object_is(state, "table");

    for (int i = 0; object_is(state, "composite type") && i < found->part_count && i < state->part_count; i++)
        if (!same_names(part_trait(&found->parts[i], "type"), part_trait(&state->parts[i], "type")))
            return false;
    return has_parts_of(found, state) && (may_have_more || found->part_count == state->part_count) &&
           (object_is(state, "sequence") || same_names(object_trait(found, "type"), object_trait(state, "type"))) &&
           (!object_is(state, "collation") ||
            same_text(object_trait(found, "definition"), object_trait(state, "definition")));
}

static void claim_by_previous_name(matcher *m, object_diff *d)
{
    const tracked_table *tracked = diff_is(d, KIND_TABLE) ? tracked_of(m, (uint32_t)d->key) : NULL;
    const cf_object *found =
        tracked && tracked->target_oid ? map_get(&m->by_key, key_of(CATALOG_RELATION, tracked->target_oid)) : NULL;

    if (!found && !m->diff->again && !(tracked && tracked->target_oid) && (found = unclaimed(m, d->previous))) {
        const object_diff *taker = names_get(&m->wanted, found);

        /* The change may have been made by hand. */
        if (taker && taker != d && !has_shape(found, d->previous) && has_shape(found, taker->after))
            found = NULL;
    }
    if (found)
        claim(m, d, found);
}

static bool is_shared(matcher *m, const cf_table *source, const cf_object *found, bool *shared, cf_error *error)
{
    const schema_target *target = &m->sync->target;

    *shared = false;
    return !found || !source || target->is_shared(target->context, source, found->oid, shared, error);
}

static bool fail_merged_move(const object_diff *d, const cf_object *occupant, cf_error *error)
{
    const cf_object *merged = occupant ? occupant : d->found;

    fail(error, CF_ERROR_REFUSED, "cannot follow the new name of table %s: %s.%s holds the rows of other tables too",
         d->table->label, merged->schema, merged->name);
    return with_hint(error,
                     occupant ? "Move the rows of %s.%s there yourself, drop that table, and apply again."
                              : "Create the table under its new name, move its rows there from %s.%s, and apply again.",
                     d->found->schema, d->found->name);
}

/* A table that stands for nothing yet was made for this one, and so was one that the mapping names. */
static bool place_table(matcher *m, object_diff *d, cf_error *error)
{
    const cf_object *occupant = names_get(&m->by_name, d->after);
    const tracked_table *tracked = map_get(&m->sync->tracked, (uint32_t)d->key);
    bool is_at_home = occupant && d->found && occupant->oid == d->found->oid;
    bool by_name = strcmp(d->after->name, d->table->name) != 0;
    bool leaves_others;
    bool joins_others;

    if (is_at_home || (occupant && !object_is(occupant, "table")))
        occupant = NULL;
    if (!is_shared(m, d->previous_table, is_at_home || by_name ? NULL : d->found, &leaves_others, error) ||
        !is_shared(m, d->table, occupant, &joins_others, error))
        return false;
    if (!by_name && (leaves_others ? !occupant : joins_others && d->found))
        return fail_merged_move(d, occupant, error);
    if (!occupant)
        return true;

    const object_diff *claimant = map_get(&m->claims, KEY_OF(occupant));
    const tracked_table *rival = sync_rival(m->sync, tracked, occupant->oid);

    /* Where nothing is altered, a table that was made anew goes on in its namesake, which must be empty or replaced. */
    bool starts_anew = d->created || (!d->found && (m->diff->snapshot || m->sync->goes_on));
    bool is_left = m->diff->options->checks_only && starts_anew && (claimant ? !claimant->after : rival && rival->gone);

    bool is_twin = claimant && claimant->after && has_name_of(claimant->after, d->after);

    if (by_name || joins_others || (is_twin && !d->found) ||
        ((!d->found || leaves_others) && (m->diff->again || is_left || (!rival && !claimant)))) {
        if (is_left && claimant)
            ((object_diff *)claimant)->found = NULL;
        claim(m, d, occupant);
    }
    return true;
}

/* Whether the columns of the target's key stay under their names. */
static bool keeps_columns(const object_diff *key)
{
    const object_diff *table = key->host;

    for (int i = 0; i < table->found->part_count; i++) {
        const cf_part *column = &table->found->parts[i];
        const cf_part *wanted = object_part_numbered(table->after, column->number);

        for (int n = 0; !(wanted && same_text(wanted->name, column->name)) && n < key->found->need_count; n++)
            if (same_text(number_label((uint64_t)key->found->needs[n].column).text,
                          part_trait(column, "target_number")))
                return false;
    }
    return true;
}

static bool is_redefined(const object_diff *d)
{
    const char *found = object_trait(d->found, "definition");
    const char *wanted = object_trait(d->after, "definition");
    bool is_parents = object_trait(d->found, "parent_index") || object_trait(d->found, "inherited") ||
                      object_trait(d->found, "cloned");

    if (d->stand_in)
        return d->remade && !(d->host && d->host->shared) &&
               !(diff_is(d, KIND_KEY) && same_names(found, wanted) && keeps_columns(d));
    return diff_is_redefined(d) ||
           (!d->previous && diff_has(d, KIND_ON_TABLE) && !is_parents && !same_text(found, wanted));
}

static void adopt(matcher *m, object_diff *d)
{
    const cf_object *found = unclaimed(m, d->after);
    bool takes_name = !d->previous || (d->level == FOLLOW_TABLES && !has_name_of(d->previous, d->after));

    /* One that only has the name may be what an earlier drop left. */
    if (found && (d->described || m->diff->again || !takes_name || diff_is(d, KIND_TABLE) ||
                  d->kind->level == FOLLOW_ALL || has_shape(found, d->after)))
        claim(m, d, found);
    else
        d->displaces = found && !m->diff->options->checks_only;
}

static bool has_real_relation(const matcher *m, const object_diff *d)
{
    const cf_object *occupant = names_get(&m->by_name, d->after);

    return occupant && same_text(occupant->kind, d->source_after->kind);
}

/* At the level of tables, an unlogged one is not kept up, and a foreign one is not made. */
static bool is_abandoned(const matcher *m, const object_diff *d, uint32_t oid)
{
    const object_diff *parent = map_get(&m->diff->by_key, key_of(CATALOG_RELATION, oid));
    const tracked_table *tracked = map_get(&m->sync->tracked, oid);

    if (parent && parent->is_row_type)
        return !parent->after || !has_real_relation(m, parent);
    if (d->level == FOLLOW_ALL || (parent && parent->followed))
        return false;
    return (parent && object_trait(parent->after, "unlogged")) ||
           (tracked ? tracked->gone : m->diff->options->selective);
}

/* Without its parents on the target, a child is a table like any other. */
static void check_parents(matcher *m, object_diff *d)
{
    const char *ids = object_trait(d->after, "parents_id");
    bool is_partition = object_trait(d->after, "bound");
    const object_diff *first = diff_of_relation(m->diff, ids);
    const cf_object *name = parent_name(m, d);
    const cf_object *there = first && first->followed && !first->is_row_type
                                 ? (first->found ? first->found : first->after)
                             : name ? names_get(&m->by_name, name)
                                    : NULL;
    bool are_there = is_partition ? object_trait(there, "partition_key") != NULL
                                  : (there && !object_is(there, "composite type")) ||
                                        (d->level == FOLLOW_ALL && !m->diff->options->selective);

    for (char *at = (char *)ids; at && !is_partition && *at; at += strspn(at, ", ") ? strspn(at, ", ") : strlen(at))
        are_there &= !is_abandoned(m, d, (uint32_t)strtoul(at, &at, 10));
    if (!ids || are_there)
        return;
    draft_set(&m->diff->memory, &((cf_object *)d->after)->traits, "parents", NULL);
    if (!is_partition)
        draft_set(&m->diff->memory, &((cf_object *)d->after)->traits, "parents_id", NULL);
}

static void note_occupant(matcher *m, const object_diff *d)
{
    const cf_object *occupant = names_get(&m->by_name, d->after);
    object_diff *entry = occupant && kind_of(occupant) && !map_get(&m->claims, KEY_OF(occupant))
                             ? diff_add(m->diff, KEY_OF(occupant) | TARGETS_OWN, occupant)
                             : NULL;

    if (entry && !entry->after) {
        entry->found = occupant;
        entry->followed = true;
    }
}

static bool needs_its_name(const matcher *m, const object_diff *d)
{
    /* A table that was put aside, or renamed by hand, still has the key that we named. */
    if (d->stand_in && d->host)
        return !d->found && (!d->described || !d->host->found) && !m->diff->options->checks_only;
    return (d->found || !d->described || m->diff->snapshot || d->has_rows || d->kind->level == FOLLOW_TABLES) &&
           !(d->level == FOLLOW_TABLES && diff_is(d, KIND_SCHEMA));
}

static void settle(matcher *m, object_diff *d)
{
    /* A schema that is there under both names is no place to move to. */
    if (diff_is(d, KIND_SCHEMA) && d->level == FOLLOW_TABLES && d->found && unclaimed(m, d->after))
        d->found = NULL;
    else if (d->is_row_type && !d->found && has_real_relation(m, d))
        d->followed = false;
    else if (needs_its_name(m, d))
        note_occupant(m, d);
    if (diff_is(d, KIND_TABLE))
        check_parents(m, d);
    d->remade = d->found && !m->diff->again && is_redefined(d);
}

/* Of several tables that go to one place, one creates it. One that is dropped leaves it alone. */
static bool judge_sharing(matcher *m, object_diff *d, cf_error *error)
{
    if (!is_shared(m, d->after ? d->table : d->previous_table, d->found, &d->shared, error))
        return false;
    d->shared |= d->after && m->diff->options->mapped && names_get(&m->wanted, d->after) != d;
    if (d->shared && !d->after)
        d->found = NULL;

    /* It has no rows, so a target that is not altered can do without it. */
    if (m->diff->options->checks_only && d->described && !d->found && object_trait(d->after, "partition_key"))
        d->followed = false;
    return true;
}

static bool match_all(matcher *m, cf_error *error)
{
    schema_diff *s = m->diff;
    size_t count = BUFFER_COUNT(&s->all, object_diff *);

    EACH_DIFF (d, &s->all)
        if (is_looked_for(d) && d->after)
            names_put(s, &m->wanted, d->after, d);
    EACH_DIFF (d, &s->all)
        if (is_looked_for(d) && (uint32_t)(d->key >> 32) != STAND_IN_KEY)
            claim_by_previous_name(m, d);
    EACH_DIFF (d, &s->all) {
        if (is_looked_for(d) && d->after && d->table && !place_table(m, d, error))
            return false;
        if (is_looked_for(d) && d->after && !d->table && !d->found && (uint32_t)(d->key >> 32) != STAND_IN_KEY)
            adopt(m, d);
    }
    EACH_DIFF (d, &s->all)
        if (diff_is(d, KIND_TABLE) && is_looked_for(d) && !judge_sharing(m, d, error))
            return false;
    EACH_DIFF (d, &s->all) {
        const cf_object *key = d->followed && (uint32_t)(d->key >> 32) == STAND_IN_KEY && d->host->followed &&
                                       d->host->found && (d->after || !d->host->shared)
                                   ? map_get(&m->primary_keys, d->host->found->oid)
                                   : NULL;

        if (key)
            claim(m, d, key);
    }
    for (size_t i = 0; i < count; i++) {
        object_diff *d = BUFFER_ITEMS(&s->all, object_diff *)[i];

        if (d->followed && d->after)
            settle(m, d);
    }
    return true;
}

bool match_target(schema_sync *f, schema_diff *s, cf_error *error)
{
    matcher m = {.sync = f, .diff = s};
    bool done = look(&m, error) && match_all(&m, error) && diff_check(s, error);
    map *maps[] = {&m.by_name, &m.by_key, &m.primary_keys, &m.claims, &m.wanted};

    for (size_t i = 0; i < LENGTH(maps); i++)
        map_free(maps[i], NULL);
    return done;
}
