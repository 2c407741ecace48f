/* A table's states also get what only the description of its rows knows. */
#include "schema/scope.h"

#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"
#include "schema/type.h"

static bool is_at(table_place place, table_place other)
{
    return strcmp(place.name, other.name) == 0 && strcmp(place.schema, other.schema) == 0;
}

/* Whether the mapping sends a partition to its parent's table, which its own changes must then leave alone. */
static bool shares_parents_table(const schema_sync *f, const cf_table *table)
{
    for (int i = 0; i < table->ancestor_count; i++)
        if (is_at(sync_place(f, table, i), sync_place(f, table, -1)))
            return map_get(&f->tracked, table->ancestors[0].oid) != NULL;
    return false;
}

static bool is_followed(const schema_sync *f, const schema_diff *s, const object_diff *d)
{
    const cf_object *state = diff_state(d);

    if (!d->kind || !state || !kind_of(state) || (d->previous && !kind_of(d->previous)))
        return false;
    if (d->stand_in || (d->key & TARGETS_OWN))
        return !diff_is(d, KIND_TABLE) || !d->table || !shares_parents_table(f, d->table);

    /* Only its text is new, for those who keep each object's last state. */
    if (d->described && !s->snapshot && !d->followed && state->table_oid && !(d->has_rows && d->level == FOLLOW_TABLES))
        return false;
    if (d->level == FOLLOW_ALL)
        return !object_trait(state, "extension");
    if (diff_is(d, KIND_SCHEMA))
        return !s->options->mapped && !s->options->checks_only;
    if (diff_is(d, KIND_TABLE))
        return !object_trait(state, "unlogged") && (!d->table || !shares_parents_table(f, d->table));
    return d->kind->level == FOLLOW_TABLES || diff_is(d, KIND_EXTENSION);
}

static void note_unfollowed(schema_sync *f, const schema_diff *s, const object_diff *d)
{
    const cf_object *state = d->previous && !kind_of(d->previous) ? d->previous : diff_state(d);

    if (!state || (d->described && (!s->snapshot || s->is_later)) || d->stand_in || d->has_successor ||
        d->previous == d->after || !f->target.pass_over)
        return;
    for (int i = 0; diff_is(d, KIND_TABLE) && d->level == FOLLOW_TABLES && d->after && i < d->after->part_count; i++) {
        const cf_part *part = &d->after->parts[i];
        const cf_part *earlier = object_part_numbered(d->previous, part->number);
        cf_traits before = earlier ? earlier->traits : (cf_traits){0};

        if (trait_changed(before, part->traits, "default") || trait_changed(before, part->traits, "identity") ||
            (!earlier && part_trait(part, "generated")))
            f->target.pass_over(f->target.context, state, d->kind);
    }
    if (!d->kind || (d->level < d->kind->level && !object_trait(state, "primary")))
        f->target.pass_over(f->target.context, state, d->kind);
}

static const cf_object *row_type_of(schema_diff *s, const cf_object *relation)
{
    static const char *const kept[] = {"type", "type_id", "collation", "collation_id"};
    cf_object *type = draft_of(&s->memory, relation, 0);

    if (!type)
        return NULL;
    type->kind = object_kinds[KIND_COMPOSITE].name;
    type->traits = (cf_traits){0};
    for (int i = 0; i < type->part_count; i++) {
        draft_parts(type)[i].traits = (cf_traits){0};
        for (size_t t = 0; t < LENGTH(kept); t++)
            draft_copy(&s->memory, &draft_parts(type)[i].traits, relation->parts[i].traits, kept[t]);
    }
    return type;
}

/* A column can have a view or a foreign table as its type. Where those are not followed, a composite type serves. */
static void reduce_to_row_type(schema_diff *s, object_diff *d)
{
    const cf_object *state = diff_state(d);

    if (d->level == FOLLOW_ALL || s->options->checks_only || s->options->unseen || !state || (d->key & TARGETS_OWN) ||
        !(object_is(state, "view") || object_is(state, "materialized view") || object_is(state, "foreign table")))
        return;
    d->is_row_type = true;
    d->kind = &object_kinds[KIND_COMPOSITE];
    d->previous = row_type_of(s, d->previous);
    d->after = row_type_of(s, d->after);
}

static const char *text_of(schema_diff *s, buffer *text)
{
    const char *kept = arena_take_text(&s->memory, text);

    buffer_free(text);
    return kept;
}

static bool is_integer(const cf_column *column)
{
    return column->storage >= CF_INT2 && column->storage <= CF_INT8;
}

static void describe_conversion(schema_diff *s, cf_traits *traits, const cf_column *from, const cf_column *to)
{
    const cf_type_name *base = &to->base_type;
    bool same_base =
        strcmp(from->base_type.name, base->name) == 0 && from->base_type.array == base->array && base->kind == 'b';
    bool alike = same_base || (from->storage == to->storage && to->storage != CF_OTHER);

    draft_set(&s->memory, traits, "cast", alike ? "" : type_casts_in_place(&from->base_type, base) ? "::" : NULL);

    /* Each value is checked to fit the target's type. */
    draft_set(&s->memory, traits, "keeps_meaning", alike || (is_integer(from) && is_integer(to)) ? "t" : NULL);
}

/* The value that old rows got is only sure to be in the description that added the column. */
static void describe_added(schema_diff *s, const object_diff *d, const cf_table *table)
{
    for (int i = 0; i < table->column_count; i++) {
        cf_part *part = value_present(&table->columns[i].added_value)
                            ? draft_part((cf_object *)d->after, (uint32_t)table->columns[i].number)
                            : NULL;
        buffer text = {0};

        if (part) {
            append_literal(&text, &table->columns[i].added_value);
            draft_set(&s->memory, &part->traits, "added", text_of(s, &text));
        }
    }
}

/* A partitioned table has no rows, so only its partitions know what their old ones got. */
static void lend_added(schema_diff *s, const object_diff *d)
{
    for (int up = 0; up < d->table->ancestor_count; up++) {
        const object_diff *ancestor = map_get(&s->by_key, key_of(CATALOG_RELATION, d->table->ancestors[up].oid));

        for (int i = 0; ancestor && ancestor->followed && ancestor->table && i < d->after->part_count; i++) {
            const char *value = part_trait(&d->after->parts[i], "added");
            cf_part *part = value ? (cf_part *)object_part_named(ancestor->after, d->after->parts[i].name) : NULL;

            if (part && !part_trait(part, "added"))
                draft_set(&s->memory, &part->traits, "added", value);
        }
    }
}

static void describe_columns(schema_diff *s, const object_diff *d)
{
    for (int i = 0; d->previous_table != d->table && i < d->table->column_count; i++) {
        const cf_column *column = &d->table->columns[i];
        int earlier = d->previous_table ? table_column_numbered(d->previous_table, column->number) : -1;
        cf_part *part = draft_part((cf_object *)d->after, (uint32_t)column->number);

        if (part && earlier >= 0)
            describe_conversion(s, &part->traits, &d->previous_table->columns[earlier], column);
    }
    describe_added(s, d, d->table);
}

static const cf_object *place_table(schema_sync *f, schema_diff *s, const cf_object *state, const cf_table *table)
{
    cf_object *placed = draft_of(&s->memory, state, 0);
    buffer text = {0};

    if (!placed || !s->options->mapped)
        return placed;

    cf_table named = table ? *table : (cf_table){.encoding = f->encoding};

    named.schema = state->schema;
    named.name = *state->table ? state->table : state->name;

    table_place place = sync_place(f, &named, -1);

    placed->schema = place.schema;
    *(*state->table ? &placed->table : &placed->name) = place.name;
    if (object_trait(state, "bound") && named.ancestor_count > 0)
        escape_qualified(&text, sync_place(f, &named, 0).schema, sync_place(f, &named, 0).name);
    draft_set(&s->memory, &placed->traits, "parents", text.size ? text_of(s, &text) : NULL);

    /* Mapped by name, a partitioned table takes its partitions' rows as a plain one. */
    if (strcmp(place.name, named.name) != 0) {
        draft_set(&s->memory, &placed->traits, "partition_key", NULL);
        draft_set(&s->memory, &placed->traits, "key_expression", NULL);
    }
    return placed;
}

static void project(schema_sync *f, schema_diff *s, object_diff *d)
{
    const object_diff *table = d->host ? d->host : d;
    bool is_unchanged = d->previous == d->after;

    if (diff_is(d, KIND_TABLE) || (d->stand_in && d->host)) {
        d->after = place_table(f, s, d->after, table->table);
        d->previous =
            is_unchanged ? d->after
                         : place_table(f, s, d->previous, table->previous_table ? table->previous_table : table->table);
    }
    if (diff_is(d, KIND_TABLE) && d->after && d->table && d->has_rows)
        describe_columns(s, d);
    if (diff_is(d, KIND_RANGE) && d->level == FOLLOW_TABLES && d->after) {
        cf_object *plain = draft_of(&s->memory, d->after, 0);

        if (plain) {
            draft_set(&s->memory, &plain->traits, "difference", NULL);
            d->after = plain;
        }
    }
}

static object_diff *host_of(const schema_diff *s, const object_diff *d)
{
    const cf_object *state = diff_state(d);

    if (!state || !*state->table || (d->key & TARGETS_OWN))
        return NULL;
    for (int i = 0; !state->table_oid && i < state->need_count; i++) {
        object_diff *domain = diff_needed(s, d, &state->needs[i]);

        if (domain && diff_is(domain, KIND_DOMAIN) && diff_state(domain) &&
            strcmp(diff_state(domain)->name, state->table) == 0)
            return domain;
    }

    object_diff *table = map_get(&s->by_key, key_of(CATALOG_RELATION, state->table_oid));

    return table && diff_state(table) && (table->followed || d->stand_in) ? table : NULL;
}

bool scope_project(schema_sync *f, schema_diff *s, const buffer *events, cf_error *error)
{
    EACH_DIFF (d, &s->all) {
        note_unfollowed(f, s, d);
        reduce_to_row_type(s, d);
        d->followed = is_followed(f, s, d);
    }
    EACH_DIFF (d, &s->all) {
        d->host = host_of(s, d);
        d->followed &= !d->stand_in || !diff_has(d, KIND_ON_TABLE) || (d->host && d->host->followed && d->host->after);
        if (d->followed && !(d->key & TARGETS_OWN))
            project(f, s, d);
    }
    for (size_t i = 0; !s->memory.failed && i < BUFFER_COUNT(events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(events, schema_event)[i];
        const object_diff *d =
            event->op == CF_SCHEMA ? map_get(&s->by_key, key_of(CATALOG_RELATION, event->table->oid)) : NULL;

        if (d && d->followed && d->after && d->table) {
            describe_added(s, d, event->table);
            lend_added(s, d);
        }
    }
    EACH_DIFF (d, &s->all)
        if (d->followed && d->after && d->table && !check_target_schema(d->after->schema, d->table, error))
            return false;
    return diff_check(s, error);
}

static bool had_need(const cf_object *previous, const cf_need *need)
{
    for (int i = 0; previous && i < previous->need_count; i++)
        if (KEY_OF(&previous->needs[i]) == KEY_OF(need))
            return true;
    return false;
}

static bool lacks_part(const object_diff *d)
{
    for (int i = 0; i < d->after->part_count; i++)
        if (!object_part_numbered(d->found, d->after->parts[i].number))
            return true;
    return false;
}

static void want(schema_diff *s, object_diff *d, buffer *newly_wanted)
{
    if (d->wanted || !d->followed || !d->after || (d->level == FOLLOW_TABLES && diff_is(d, KIND_SCHEMA)))
        return;
    d->wanted = true;
    buffer_append(newly_wanted, &d, sizeof(object_diff *));
    s->memory.failed |= newly_wanted->failed;
}

/* A table that is there may have types of the target's own choosing, so only what is new to it counts. */
static void want_needs(schema_diff *s, const object_diff *d, buffer *newly_wanted)
{
    bool is_settled = d->found && !d->remade && !d->previous && !lacks_part(d) && d->level == FOLLOW_TABLES;

    for (const cf_need *need = d->after->needs; !is_settled && need < d->after->needs + d->after->need_count; need++) {
        object_diff *needed = diff_needed(s, d, need);

        if (needed && !(d->found && had_need(d->previous, need)) && !diff_is(needed, KIND_TABLE) &&
            (d->level == FOLLOW_ALL ||
             (need->kind == CF_NEEDS_STRUCTURE &&
              !(diff_is(needed, KIND_EXTENSION) && (!d->followed || object_trait(d->after, "extension"))))))
            want(s, needed, newly_wanted);
    }
}

static bool is_wanted_for_itself(const schema_diff *s, const object_diff *d)
{
    if (d->stand_in && d->host)
        return d->host->followed && !d->host->shared && (!d->described || !d->host->found);
    if (diff_is(d, KIND_TABLE) || d->displaces)
        return true;
    if (d->level == FOLLOW_TABLES || (d->described && !s->snapshot))
        return false;
    if (!s->options->selective)
        return true;
    return d->host ? d->host->found || d->host->wanted : d->on_known_table;
}

void scope_choose(schema_diff *s)
{
    buffer newly_wanted = {0};

    /* What an earlier run of the transaction wanted may have new needs. */
    EACH_DIFF (d, &s->all) {
        if (d->wanted && d->followed && d->previous != d->after)
            buffer_append(&newly_wanted, &d, sizeof(object_diff *));
        s->memory.failed |= newly_wanted.failed;
    }
    EACH_DIFF (d, &s->all) {
        /* An extension's table is not ours to make. An unlogged one's rows come before its object when it is logged. */
        if (!d->followed && d->after && diff_is(d, KIND_TABLE) && (!d->described || s->snapshot) &&
            (d->level == FOLLOW_ALL || (object_trait(d->after, "unlogged") && !s->options->checks_only)))
            want_needs(s, d, &newly_wanted);
        else if (d->followed && d->after && d->found && !d->described && !d->stand_in)
            want(s, d, &newly_wanted);
    }

    /* What is on a domain follows once that is wanted, and may need more. */
    for (size_t done = 0, earlier = SIZE_MAX; earlier != done;) {
        earlier = done;
        EACH_DIFF (d, &s->all)
            if (d->followed && d->after && is_wanted_for_itself(s, d))
                want(s, d, &newly_wanted);
        for (; done < BUFFER_COUNT(&newly_wanted, object_diff *); done++)
            want_needs(s, BUFFER_ITEMS(&newly_wanted, object_diff *)[done], &newly_wanted);
    }
    buffer_free(&newly_wanted);
}
