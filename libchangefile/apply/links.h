/* The constraints that the server leaves unchecked for a replica, as they bear on one table, in pieces of SQL. */
#ifndef APPLY_LINKS_H
#define APPLY_LINKS_H

#include "apply/binding.h"

/* What the table is to the constraint. One that refers to itself has two links. */
typedef enum link_side { LINK_CHILD = 'c', LINK_PARENT = 'p', LINK_UNIQUE = 'u' } link_side;

typedef struct column_numbers {
    const int *items;
    int count;
} column_numbers;

/*
 * In the pieces, t is a row of the table, c a child, p a parent, and j has `key` and `vals` as arrays of text. For a
 * deferrable unique or exclusion constraint, the child and the parent are both its table.
 */
typedef struct constraint_link {
    uint32_t constraint;
    link_side side;
    const char *name;
    column_numbers columns;
    uint32_t other_oid;
    column_numbers other_columns;
    const char *other_label;   /* a literal: the other table's name */
    const char *columns_label; /* a literal: the parent's columns */

    const char *own_relation; /* the table, or its partition that has the constraint */
    const char *child_relation;
    const char *parent_relation;
    const char *values;       /* of t, as `vals` */
    const char *child_row;    /* a select list that makes c of `vals` */
    const char *parent_row;   /* and p */
    const char *finds_parent; /* a condition on c and p; for LINK_UNIQUE, on their `indexed` */
    const char *finds_child;  /* the same, in the collation of the child's indexes */
    const char *same_parent;  /* on t and p */
    const char *indexed;      /* LINK_UNIQUE: a select list of what the index holds */
    const char *predicate;    /* and the index's condition */
    const char *child_label;  /* the key of c, for people */
    bool matches_full;
    bool child_is_indexed;
    bool has_expressions;
    bool has_period;
    char on_update; /* as in pg_constraint */
    char on_delete;
} constraint_link;

typedef struct table_links {
    constraint_link *items;
    int count;
    const char *finds_row; /* a condition on t and `key`; NULL if there is no key */
} table_links;

/* `key` is in the numbers of `actual`. All that it gives is in `memory`. */
bool links_read(target *on, const cf_table *actual, column_numbers key, arena *memory, table_links *out,
                cf_error *error);

/* Before a query reads the table at the link's other end. */
bool link_guard_other(const constraint_link *l, target *on, cf_error *error);
/* Adds nothing unless permission was denied. */
void link_hint_at_privileges(const constraint_link *l, const target *on, cf_error *error);

/* The source's column that goes into the target's of this number, or -1. */
int link_source_column(const bound_table *t, int number);
/* Whether an update may give one of the link's columns another value. */
bool link_is_assigned(const constraint_link *l, const bound_table *t, const cf_change *update);
/* Whether the change tells what the link's columns hold on the target before it, or after it. */
bool link_is_known(const constraint_link *l, const bound_table *t, const cf_change *change, bool after);

#endif
