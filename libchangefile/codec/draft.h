/* Copies of objects that can be changed, and comparisons of their traits. A failure to allocate shows in the arena. */
#ifndef CODEC_DRAFT_H
#define CODEC_DRAFT_H

#include "base/arena.h"
#include "codec/object.h"

/* It shares the object's texts, and has room for that many more parts. NULL if the object is, or on failure. */
cf_object *draft_of(arena *memory, const cf_object *object, int more_parts);

static inline cf_part *draft_parts(cf_object *draft)
{
    return (cf_part *)draft->parts;
}

static inline cf_part *draft_part(cf_object *draft, uint32_t number)
{
    return (cf_part *)object_part_numbered(draft, number);
}

/* NULL takes it away. The texts must last. */
void draft_set(arena *memory, cf_traits *traits, const char *name, const char *value);
void draft_copy(arena *memory, cf_traits *to, cf_traits from, const char *name);

/* Takes the next of a list of names, each as "schema"."name", and gives it as it stands. NULL at the end. */
const char *next_name(arena *memory, const char **at);

/* In each of these, NULL equals only NULL. */
bool same_text(const char *a, const char *b);
/* Of types, or lists of names, however they are quoted. */
bool same_names(const char *a, const char *b);

/* Between two states on the source, where a rename of something else changes a text but not its twin id. */
bool trait_changed(cf_traits before, cf_traits after, const char *name);

bool definition_changed(const cf_object *before, const cf_object *after);

#endif
