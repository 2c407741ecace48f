/* The kinds of object that can be followed, and how SQL names, creates, renames and drops each. */
#ifndef SCHEMA_KINDS_H
#define SCHEMA_KINDS_H

#include <changefile/object.h>

typedef enum follow_level { FOLLOW_TABLES, FOLLOW_ALL } follow_level;

/* Two objects cannot have one name if they share a space. */
enum name_space {
    SPACE_RELATION = 1,
    SPACE_TYPE = 2,
    SPACE_CONSTRAINT = 4, /* of one table */
    SPACE_OF_KIND = 8,
    SPACE_FUNCTION = 16,
};

enum kind_flag {
    KIND_LATE = 1,         /* rows do not need it, so it waits for the end of the transaction */
    KIND_ON_TABLE = 2,     /* it goes where its table goes */
    KIND_REPLACED = 4,     /* creating it again gives it a new definition */
    KIND_REMADE = 8,       /* a new definition takes a drop */
    KIND_RUNS_CODE = 16,   /* creating it, or writing to its table, evaluates its expressions */
    KIND_BLOCKS = 32,      /* a column that it uses cannot change its type */
    KIND_FOR_PUBLIC = 64,  /* everyone may use a new one */
    KIND_BINDS_ROWS = 128, /* a partition needs its own before it is attached */
};

/* The templates are those of schema/ddl.h. */
typedef struct object_kind {
    const char *name;
    const char *plural;
    follow_level level;
    unsigned spaces;
    unsigned flags;
    const char *keyword;
    const char *naming; /* what follows the keyword */
    const char *grant_keyword;
    const char *create; /* NULL if a template cannot say it */
    const char *drop;   /* NULL for DROP */
    const char *rename; /* NULL for ALTER */
} object_kind;

/* In the order in which they are created, where they do not need each other. */
enum {
    KIND_SCHEMA,
    KIND_EXTENSION,
    KIND_COLLATION,
    KIND_ENUM,
    KIND_DOMAIN,
    KIND_DOMAIN_CHECK,
    KIND_RANGE,
    KIND_COMPOSITE,
    KIND_FUNCTION,
    KIND_PROCEDURE,
    KIND_TABLE,
    KIND_SEQUENCE,
    KIND_VIEW,
    KIND_MATERIALIZED_VIEW,
    KIND_CHECK,
    KIND_KEY,
    KIND_INDEX,
    KIND_STATISTICS,
    KIND_FOREIGN_KEY,
    KIND_TRIGGER,
    KIND_RULE,
    KIND_POLICY,
    KIND_COUNT,
};

extern const object_kind object_kinds[KIND_COUNT];

/* NULL if it is only named. */
const object_kind *kind_of(const cf_object *object);

#endif
