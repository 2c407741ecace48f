/* What the differ is given: for each object, its states on the source and on the target. */
#ifndef SCHEMA_DIFF_H
#define SCHEMA_DIFF_H

#include "base/map.h"
#include "codec/draft.h"
#include "schema/kinds.h"

typedef struct follow_options {
    follow_level level;
    bool drops;         /* tables and columns too */
    bool omits_owners;  /* and grants */
    bool selective;     /* only some tables are followed, and of the rest only what they need */
    bool mapped;        /* tables may have other names on the target */
    bool checks_only;   /* nothing is altered, and what would have to be is an error */
    bool unseen;        /* the target cannot be asked: it is taken to be as the source was */
    bool builds_ahead;  /* so foreign keys are validated in statements of their own */
    int target_version; /* major */

} follow_options;

/* Marks the key of what only the target knows, and so has the target's OID. */
#define TARGETS_OWN ((object_key)1 << 63)

typedef struct object_diff {
    object_key key;
    const object_kind *kind; /* NULL if it is only named */
    follow_level level;
    const cf_object *before;   /* as the transaction found it; NULL if it is new or only described */
    const cf_object *previous; /* as the last run left it */
    const cf_object *after;    /* NULL if it was dropped */
    const cf_object *found;    /* on the target; its parts have the source's numbers, or 0 */
    const cf_table *table;     /* a table as its rows have it, if known */
    const cf_table *previous_table;
    const cf_object *source_before; /* as they came, for the runs that follow */
    const cf_object *source_after;
    struct object_diff *host; /* what it is on, if that is here too */
    bool described;           /* it did not change, and need only be there */
    bool created;             /* by this run */
    bool has_rows;            /* the run has its description for rows too */
    bool on_known_table;
    bool has_successor; /* it was dropped, and another has its name */
    bool followed;      /* otherwise it only tells what the source did */
    bool wanted;        /* it is created if the target lacks it */
    bool displaces;     /* a namesake on the target would later be taken for it, so it is made at once */
    bool stand_in;      /* made up from a table's columns */
    bool is_row_type;   /* a view or a foreign table, of which only the type is followed */
    bool remade;        /* dropped and created again */
    bool shared;        /* the target's table holds other tables' rows too */
    bool is_new;        /* on the target, in this transaction */
    bool due;           /* it cannot wait for the transaction's end */
    bool cascades;      /* its drop takes along what the source dropped and we cannot */

    /* The differ's. */
    cf_object *actual; /* `found`, as the statements so far leave it */
    int users;         /* among the others, as they were */
    bool sorted;
    bool dropped;
    bool has_new_code; /* from the source, by a statement of ours */
} object_diff;

/* Zeros, with the options set. All of it lives in `memory` or `owned`. */
typedef struct schema_diff {
    const follow_options *options;
    bool snapshot;
    bool is_later;     /* a snapshot that describes again what an earlier one has */
    bool last;         /* of the transaction, so nothing waits */
    bool reloads;      /* tables get all their rows next */
    bool again;        /* the statements have been run, so what is left was not foreseen */
    bool labels_apart; /* the transaction may use labels that it adds */
    buffer all;        /* of object_diff * */
    map by_key;
    map schemas;  /* the hashes of the names that the target is known to have */
    buffer found; /* of const cf_object *: the target's */
    buffer owned; /* of const cf_object * */
    arena memory;
} schema_diff;

#define EACH_DIFF(d, list)                                                                                             \
    for (object_diff **at_ = BUFFER_ITEMS(list, object_diff *),                                                        \
                     **end_ = at_ ? at_ + BUFFER_COUNT(list, object_diff *) : NULL, *d;                                \
         at_ != end_ && (d = *at_); at_++)

/* The key's entry, which is made if there is none. NULL if out of memory. */
object_diff *diff_add(schema_diff *s, object_key key, const cf_object *any_state);
/* Takes the reference over, which may be NULL. */
const cf_object *diff_own(schema_diff *s, const cf_object *object);
bool diff_check(const schema_diff *s, cf_error *error);
void diff_free(schema_diff *s);

static inline object_diff *diff_needed(const schema_diff *s, const object_diff *d, const cf_need *need)
{
    return map_get(&s->by_key, KEY_OF(need) | (d->key & TARGETS_OWN));
}

static inline bool diff_is(const object_diff *d, int kind)
{
    return d->kind == &object_kinds[kind];
}

static inline bool diff_has(const object_diff *d, unsigned kind_flags)
{
    return d->kind && (d->kind->flags & kind_flags);
}

/* Of the first OID in the text, which may be NULL. */
object_diff *diff_of_relation(const schema_diff *s, const char *oids);

/* The latest that there is. */
static inline const cf_object *diff_state(const object_diff *d)
{
    return d->after ? d->after : d->previous ? d->previous : d->found;
}

/* Whether its change on the source can be had only by making it again. */
bool diff_is_redefined(const object_diff *d);

/* What stands for an object's name in one of its kind's spaces; 0 if it is not in that one. */
uint64_t name_hash(const cf_object *object, unsigned space);
uint64_t schema_hash(const char *schema);

/* Notes a value under each of an object's names, or finds one under any. */
void names_put(schema_diff *s, map *names, const cf_object *object, const void *value);
void *names_get(const map *names, const cf_object *object);

#endif
