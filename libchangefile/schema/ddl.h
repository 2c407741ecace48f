/*
 * The statements that the differ makes, and how it words them. In a template:
 *   %Q the object's qualified name    %n its bare name    %T its table's name    %K its keyword
 *   %N what follows that keyword      %c the part's name  %P what its parts are called
 *   %s, %i, %l an argument: as it is, as a name, as a literal or NULL
 *   {trait} as it should be           <trait> as it is    [...] left out if a trait in it is missing
 */
#ifndef SCHEMA_DDL_H
#define SCHEMA_DDL_H

#include "schema/diff.h"

enum ddl_flag {
    DDL_MEANING = 1,      /* without it, the target's rows would not be the source's */
    DDL_APART = 2,        /* it must be committed before the open transaction goes on */
    DDL_OPTIONAL = 4,     /* its failure is only worth a warning */
    DDL_IMPLIED = 8,      /* a statement on the parent has done it, so it is not run */
    DDL_HAS_CODE = 16,    /* it has an expression from the source, which must be read with an empty search path */
    DDL_RUNS_CODE = 32,   /* it evaluates one that is not harmless */
    DDL_SCANS = 64,       /* it runs queries over whole tables */
    DDL_ROWS = 128,       /* it changes rows */
    DDL_ALWAYS = 256,     /* also where nothing is to be altered */
    DDL_IF_MISSING = 512, /* the target may have it already */
    DDL_BUILDS = 1024,    /* an index or a validation, which no other of its kind needs */
    DDL_DONE = 2048,      /* it was run ahead of its turn */
};

typedef struct ddl_statement {
    const char *sql;
    const char *otherwise; /* if that fails; or NULL */
    const char *refusal;   /* why it may not be run at this level; or NULL */

    const char *probe;    /* with DDL_APART: a query whose one value tells what its names stand for */
    const char *new_part; /* the name of the one that it adds, or NULL */
    unsigned flags;
    const object_diff *about;
} ddl_statement;

/* Zeros, with the diff set. */
typedef struct ddl_plan {
    schema_diff *diff;
    buffer statements; /* of ddl_statement */
    buffer altered;    /* of altered_piece */
    buffer sorted;     /* of object_diff *: each after what it needs */
    bool renames;      /* so a text from the source and one from the target cannot be compared */
    bool moves_types;  /* so a type may not be the one that had its name */
    map schemas;       /* as in the diff, once the statements so far have run */
    buffer text;
    ddl_statement spare; /* what is handed out when there is no memory */
} ddl_plan;

typedef enum alteration { IS_RETYPED, IS_DROPPED, IS_RELOADED } alteration;

/* What others on the target may stand in the way of. */
typedef struct altered_piece {
    object_diff *of;
    int column; /* the target's number; 0 for the whole */
    alteration how;
} altered_piece;

/* An object, or one part of it. */
typedef struct subject {
    object_diff *of;
    const cf_part *wanted;
    cf_part *actual;
} subject;

#define WHOLE(diff) ((subject){.of = (diff)})

/* Adds a statement, which lives until the next one. */
ddl_statement *ddl_add(ddl_plan *p, subject about, unsigned flags, const char *template, ...);
/* A piece of one, which lives as long as the diff. */
const char *ddl_text(ddl_plan *p, subject about, const char *template, ...);
void ddl_note_altered(ddl_plan *p, subject about, alteration how);

/* For a statement that has the object's expressions. */
unsigned ddl_code_flags(const object_diff *d);
/* Whether the table is a partition or a child on the target, as far as is known. */
bool ddl_has_parents(const object_diff *table);

/* What something gets whose name is needed: NAME_old_N. */
const char *ddl_name_aside(ddl_plan *p, const char *name, uint32_t number);
bool name_is_aside(const char *name);

void ddl_plan_free(ddl_plan *p);

#endif
