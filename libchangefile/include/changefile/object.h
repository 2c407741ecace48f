/*
 * An object of the source's schema as it stood at some commit: a table, an index, a function and so on. Format 2 has
 * them. Texts are in the source's encoding, and never NULL. docs/format.md lists the kinds and their traits.
 */
#ifndef CHANGEFILE_OBJECT_H
#define CHANGEFILE_OBJECT_H

#include <changefile/common.h>

/* One fact, such as "owner" or "definition". What an object lacks, or has at its default, is left out. */
typedef struct cf_trait {
    const char *name;
    const char *value;
} cf_trait;

typedef struct cf_traits {
    const cf_trait *items;
    int count;
} cf_traits;

/* A column, an attribute or an enum's label. */
typedef struct cf_part {
    uint32_t number; /* which a rename keeps: the column's number, or the label's OID */
    const char *name;
    cf_traits traits;
} cf_part;

typedef enum cf_need_kind {
    CF_NEEDS_STRUCTURE, /* its schema, a column's type, its table */
    CF_NEEDS_CODE,      /* what an expression of it uses */
    CF_NEEDS_LATER,     /* what it can be created without, as for a default */
} cf_need_kind;

typedef struct cf_need {
    uint32_t catalog;
    uint32_t oid;
    int column; /* 0 for the whole object */
    cf_need_kind kind;
} cf_need;

typedef struct cf_object {
    uint32_t catalog; /* with the OID, its identity on the source */
    uint32_t oid;
    const char *kind;
    const char *schema;
    const char *name;
    const char *table;  /* the name of the table, view or domain that it is on; or "" */
    uint32_t table_oid; /* of that relation; of a table, its own; or 0 */
    cf_traits traits;
    const cf_part *parts; /* in their order */
    int part_count;
    const cf_need *needs;
    int need_count;
} cf_object;

/* The value of a trait, or NULL. */
CF_API const char *cf_trait_value(cf_traits traits, const char *name);

/* Copies a description that you filled in, in which a NULL text counts as "". Objects are counted as tables are. */
CF_API const cf_object *cf_object_create(const cf_object *description, cf_error *error);
CF_API const cf_object *cf_object_retain(const cf_object *object);
CF_API void cf_object_release(const cf_object *object);

#endif
