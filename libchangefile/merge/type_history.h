/*
 * How the text of each type's values was laid out at each point of a history, as its objects tell. Time is counted in
 * runs of schema changes. A table is known here as its row type.
 */
#ifndef MERGE_TYPE_HISTORY_H
#define MERGE_TYPE_HISTORY_H

#include "base/buffer.h"
#include "base/map.h"

#include <changefile/change.h>

typedef uint64_t run_number;

#define STILL_THERE UINT64_MAX

/* Deeper nesting than this is refused. */
enum { DEEPEST_TYPE = 100 };

typedef enum type_form { FORM_ENUM, FORM_COMPOSITE, FORM_DOMAIN, FORM_ARRAY, FORM_RANGE, FORM_MULTIRANGE } type_form;

/* An attribute, or a label under one of its names. */
typedef struct type_member {
    uint32_t number;
    uint32_t type; /* of an attribute */
    char *label;
    run_number since;
    run_number until;
} type_member;

typedef struct known_type {
    type_form form;
    uint32_t inner; /* the type that it is made of, unless it has members */
    buffer members; /* of type_member; attributes by rising number */
    run_number changed_in;
    run_number reach_changed_in; /* the same with all that it is made of, as of `reach_as_of` */
    uint64_t reach_as_of;
} known_type;

/* Zeros are an empty history. */
typedef struct type_history {
    bool has_objects;
    bool is_whole;       /* it began with a snapshot, so a type that it does not know is opaque */
    run_number run;      /* the last that has begun */
    run_number blind_in; /* the last in which a type other than a table's changed */
    uint64_t changes;
    map types;     /* OID to known_type */
    map row_types; /* a relation's OID to that of its row type */
} type_history;

/* Takes each change of the history. */
bool types_take(type_history *h, const cf_change *change, cf_error *error);

/* The type of a table's column now. 0 if that is not known, and 1 if it cannot matter. */
uint32_t types_of_column(const type_history *h, const cf_table *table, const cf_column *column);

/* The last run after which a value of the type may have printed differently; 0 if there is none. */
run_number types_changed_in(type_history *h, uint32_t type);

static inline bool member_is_there(const type_member *member, run_number run)
{
    return member->since <= run && run < member->until;
}

void types_free(type_history *h);

#endif
