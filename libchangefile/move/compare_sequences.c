/* Reads sequences as capture does. No snapshot holds their values. */
#include "move/compare_sequences.h"

#include "capture/sampling.h"
#include "move/compare_schema.h"

#include <stdlib.h>

__extension__ typedef __int128 wide;

static int64_t increment_of(const cf_object *sequence)
{
    return strtoll(object_trait(sequence, "definition") + strlen("INCREMENT BY "), NULL, 10);
}

static void add(differences *f, const cf_object *sequence, cf_difference_kind kind, bool is_note, const char *words)
{
    const char *name = differences_name(f, sequence->schema, "", sequence->name);

    differences_add(f, (cf_difference){differences_format(f, "sequence %s: %s", name, words), CF_ASPECT_SEQUENCES, kind,
                                       is_note, .name = name});
}

static const char *state_words(differences *f, const sequence_reading *r)
{
    return differences_format(f, "%s %lld", r->called ? "at" : "before", (long long)r->value);
}

static void judge(differences *f, const cf_object *sequence, const sequence_reading *a, const sequence_reading *b,
                  bool may_lag)
{
    int64_t step = increment_of(sequence);
    wide lead = ((wide)b->value + (b->called ? step : 0)) - ((wide)a->value + (a->called ? step : 0));
    bool is_ahead = (lead > 0) == (step > 0);

    if (!a->is_read || !b->is_read)
        add(f, sequence, CF_CHANGED, may_lag,
            differences_format(f, "could not be read on the %s, %s", a->is_read ? "target" : "source",
                               (a->is_read ? b : a)->is_locked ? "where it is locked" : "which takes SELECT on it"));
    else if (lead != 0)
        add(f, sequence, CF_CHANGED, is_ahead || may_lag || object_trait(sequence, "unlogged"),
            differences_format(f, "the target is %s, %s where the source is %s", is_ahead ? "ahead" : "behind",
                               state_words(f, b), state_words(f, a)));
}

bool compare_sequences(compare_side *sides, unsigned aspects, bool may_lag, differences *found, uint64_t *count,
                       cf_error *error)
{
    sampler samplers[SIDES] = {{0}};
    buffer paired = {0};

    for (size_t i = 0; i < BUFFER_COUNT(&sides[SOURCE].objects, cf_object *); i++) {
        const cf_object *own = BUFFER_ITEMS(&sides[SOURCE].objects, const cf_object *)[i];
        const cf_object *other = object_is(own, "sequence") ? find_namesake(&sides[TARGET], own) : NULL;

        if (!other && object_is(own, "sequence") && !(aspects & CF_ASPECT_SCHEMA))
            add(found, own, CF_MISSING, false, "missing on the target");
        if (!other)
            continue;
        buffer_append(&paired, &own, sizeof(cf_object *));
        buffer_append(&samplers[SOURCE].readings, &(sequence_reading){.oid = own->oid}, sizeof(sequence_reading));
        buffer_append(&samplers[TARGET].readings, &(sequence_reading){.oid = other->oid}, sizeof(sequence_reading));
    }

    bool done = buffer_check(&paired, error);

    for (int side = SOURCE; done && side < SIDES; side++)
        done = buffer_check(&samplers[side].readings, error) &&
               sampling_read(&sides[side].present, &samplers[side], error);
    *count = BUFFER_COUNT(&paired, cf_object *);
    for (size_t i = 0; done && i < *count; i++)
        judge(found, BUFFER_ITEMS(&paired, const cf_object *)[i],
              &BUFFER_ITEMS(&samplers[SOURCE].readings, sequence_reading)[i],
              &BUFFER_ITEMS(&samplers[TARGET].readings, sequence_reading)[i], may_lag);
    sampler_free(&samplers[SOURCE]);
    sampler_free(&samplers[TARGET]);
    buffer_free(&paired);
    return done;
}
