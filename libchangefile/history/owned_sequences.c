/* Notes the least and the greatest value of each column that owns a sequence, and offers both as samples. */
#include "history/owned_sequences.h"

#include "codec/object.h"
#include "codec/table.h"
#include "codec/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct owned_sequence {
    struct owned_sequence *next;
    const cf_object *object;
    const char *column; /* partitions have it under the same name */
    int64_t least;
    int64_t greatest; /* below `least` until a value comes */
} owned_sequence;

static const char *owning_column(const cf_object *sequence, const map *tables, uint32_t *table_oid)
{
    const char *owner = object_trait(sequence, "owned_by_id");
    char *end;

    *table_oid = owner ? (uint32_t)strtoul(owner, &end, 10) : sequence->table_oid;

    const cf_table *table = map_get(tables, *table_oid);

    if (!table || !owner)
        return table ? object_trait(sequence, "identity_column") : NULL;

    int index = *end == ':' ? table_column_numbered(table, (int)strtol(end + 1, NULL, 10)) : -1;

    return index < 0 ? NULL : table->columns[index].name;
}

bool owned_add(owned_sequences *o, const cf_object *sequence, const map *tables, cf_error *error)
{
    uint32_t table_oid;
    const char *column = owning_column(sequence, tables, &table_oid);
    owned_sequence *s = column ? allocate(sizeof *s, error) : NULL;

    if (!s)
        return !column;
    *s = (owned_sequence){map_get(&o->by_owner, table_oid), sequence, column, INT64_MAX, INT64_MIN};
    if (map_put(&o->by_owner, table_oid, s, error))
        return true;
    free(s);
    return false;
}

void owned_note_row(owned_sequences *o, const cf_table *table, const cf_value *row)
{
    for (int i = -1; i < table->ancestor_count; i++) {
        for (owned_sequence *s = map_get(&o->by_owner, i < 0 ? table->oid : table->ancestors[i].oid); s; s = s->next) {
            int column = cf_table_find_column(table, s->column);

            if (column < 0 || !storage_is_number(table->columns[column].storage) || row[column].cell != CF_INTEGER ||
                row[column].scale != 0)
                continue;
            s->least = row[column].integer < s->least ? row[column].integer : s->least;
            s->greatest = row[column].integer > s->greatest ? row[column].integer : s->greatest;
        }
    }
}

static bool offer_sample(held_objects *samples, const cf_object *sequence, int64_t value, cf_error *error)
{
    char text[sizeof "-9223372036854775808"];
    cf_trait traits[] = {{"value", text}, {"called", "t"}};
    cf_object described = *sequence;

    snprintf(text, sizeof text, "%" PRId64, value);
    described.traits = (cf_traits){traits, LENGTH(traits)};
    described.need_count = 0;

    const cf_object *sample = cf_object_create(&described, error);
    bool done = sample && held_take_sample(samples, &(cf_change){.op = CF_SEQUENCE, .object = sample}, error);

    cf_object_release(sample);
    return done;
}

/* The definition tells which of the samples is the furthest. */
bool owned_raise_samples(const owned_sequences *o, held_objects *samples, cf_error *error)
{
    const owned_sequence *s;

    for (size_t at = 0; (s = map_next(&o->by_owner, &at));)
        for (; s; s = s->next)
            if (s->least <= s->greatest &&
                !(held_take_sample(samples, &(cf_change){.op = CF_OBJECT, .object = s->object}, error) &&
                  offer_sample(samples, s->object, s->least, error) &&
                  offer_sample(samples, s->object, s->greatest, error)))
                return false;
    return true;
}

static void free_list(void *first)
{
    for (owned_sequence *s = first, *next; s; s = next) {
        next = s->next;
        free(s);
    }
}

void owned_free(owned_sequences *o)
{
    map_free(&o->by_owner, free_list);
}
