/* A byte for each change up to the last conflict, and a word for each marked row. */
#include "apply/verdicts.h"

#include "codec/value.h"
#include "replay/shape.h"

#include <xxhash.h>

_Static_assert(CF_CONFLICT_KINDS <= 16, "a verdict has four bits for the kind");

verdict verdict_of(const buffer *verdicts, uint32_t ordinal)
{
    return ordinal < BUFFER_COUNT(verdicts, verdict) ? BUFFER_ITEMS(verdicts, verdict)[ordinal] : (verdict){0};
}

bool verdict_set(buffer *verdicts, uint32_t ordinal, verdict v, cf_error *error)
{
    while (!verdicts->failed && BUFFER_COUNT(verdicts, verdict) <= ordinal)
        buffer_append(verdicts, &(verdict){0}, sizeof(verdict));
    if (!verdicts->failed)
        BUFFER_ITEMS(verdicts, verdict)[ordinal] = v;
    return buffer_check(verdicts, error);
}

uint64_t row_hash(const cf_change *change, bool after)
{
    const cf_table *table = change->table;
    const cf_value *row = after ? change->new_row : change->old_row;
    const cf_value *other = after ? change->old_row : change->new_row;
    /* With the OID itself as the seed, short keys of different tables would collide. */
    uint64_t hash = XXH3_64bits(&table->oid, sizeof table->oid);
    buffer scratch = {0};

    for (int i = 0; i < (table->key_count ? table->key_count : table->column_count); i++) {
        const cf_value *value =
            parameter_value((parameter){table->key_count ? table->key[i] : i, PARAMETER_OLD}, row, other);
        span text = value_present(value) ? value_text(&scratch, value) : span_of("");

        hash = XXH3_64bits_withSeed(text.data, text.size, hash);
    }
    buffer_free(&scratch);
    return hash;
}

row_marks marks_of(const map *marks, const cf_change *change, bool after)
{
    return marks->count && change->table->key_count ? (row_marks)map_get(marks, row_hash(change, after)) : 0;
}

bool marks_set(map *marks, const cf_change *change, bool after, row_marks value, cf_error *error)
{
    if (change->table->key_count == 0)
        return true;
    if (!value && marks->count)
        map_remove(marks, row_hash(change, after));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map only holds it
    return !value || map_put(marks, row_hash(change, after), (void *)value, error);
}
