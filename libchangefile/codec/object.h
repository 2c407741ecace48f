/* Schema objects to and from bytes, and small questions about them. */
#ifndef CODEC_OBJECT_H
#define CODEC_OBJECT_H

#include "base/bytes.h"

#include <changefile/change.h>

/* The OIDs of the server's catalogs, which every version shares. */
enum {
    CATALOG_TYPE = 1247,
    CATALOG_FUNCTION = 1255,
    CATALOG_RELATION = 1259,
    CATALOG_CONSTRAINT = 2606,
    CATALOG_SCHEMA = 2615,
    CATALOG_RULE = 2618,
    CATALOG_TRIGGER = 2620,
    CATALOG_EXTENSION = 3079,
    CATALOG_POLICY = 3256,
    CATALOG_STATISTICS = 3381,
    CATALOG_COLLATION = 3456,
};

/* An identity as one number, for maps. */
typedef uint64_t object_key;

static inline object_key key_of(uint32_t catalog, uint32_t oid)
{
    return (uint64_t)catalog << 32 | oid;
}

/* Of an object or a need. */
#define KEY_OF(object) key_of((object)->catalog, (object)->oid)

const cf_object *object_unpack(span bytes, cf_error *error);
void object_pack(buffer *out, const cf_object *object);
/* Of objects that cf_object_create or a reader made. Either may be NULL. */
bool object_identical(const cf_object *a, const cf_object *b);
bool object_same_parts(const cf_object *a, const cf_object *b); /* by their numbers */
/* The same. Whether a frame has no room for it; it may be NULL. */
bool object_is_too_large(const cf_object *object);
/* Whether it altered no more than the `writer_id` of columns, as a rewrite that keeps the types does. */
bool change_keeps_definition(const cf_change *change);

/* Replaces the reference in `*holder`. Either may be NULL. */
void object_assign(const cf_object **holder, const cf_object *object);
/* As map_free wants it. */
void object_release(void *object);
/* Of a buffer of `const cf_object *`, which is then empty. */
void objects_release(buffer *objects);

/* NULL also if the object or part is. */
static inline const char *object_trait(const cf_object *object, const char *name)
{
    return object ? cf_trait_value(object->traits, name) : NULL;
}

static inline const char *part_trait(const cf_part *part, const char *name)
{
    return part ? cf_trait_value(part->traits, name) : NULL;
}

const cf_part *object_part_numbered(const cf_object *object, uint32_t number);
const cf_part *object_part_named(const cf_object *object, const char *name);

static inline bool object_is(const cf_object *object, const char *kind)
{
    return strcmp(object->kind, kind) == 0;
}

/* Whether a writer that selects tables or columns may take an object of its kind. */
bool object_is_ever_selected(const cf_object *object);

/* What a CF_OBJECT is about, also if that was dropped. */
static inline const cf_object *change_object(const cf_change *change)
{
    return change->object ? change->object : change->previous_object;
}

#endif
