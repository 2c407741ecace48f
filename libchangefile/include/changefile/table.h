/* A table's schema as it stood at some commit. Names are in the source's encoding. */
#ifndef CHANGEFILE_TABLE_H
#define CHANGEFILE_TABLE_H

#include <changefile/value.h>

#define CF_MAX_COLUMNS 1600

typedef struct cf_type_name {
    const char *schema;
    const char *name; /* of the element, if an array */
    bool array;
    char kind;             /* as pg_type.typtype; of the element, if an array */
    int32_t modifier;      /* as atttypmod */
    const char *arguments; /* the printed modifier of a type outside pg_catalog, such as "Point,4326"; or "" */
} cf_type_name;

typedef struct cf_enum_label {
    uint32_t oid;
    const char *name;
} cf_enum_label;

typedef struct cf_column {
    const char *name;
    int number; /* attnum: a rename keeps it, and no later column reuses it */
    cf_type storage;
    cf_type_name type;
    cf_type_name base_type; /* what a domain rests on; otherwise the same as `type` */
    bool not_null;
    bool generated;
    char identity;            /* 'a' (always), 'd' (by default) or 0 */
    int primary_key_position; /* from 1; 0 if not in the primary key */
    bool in_replica_identity; /* in the index that is the replica identity */
    cf_value added_value;     /* what older rows got from ADD COLUMN */
    const cf_enum_label *labels;
    int label_count;
} cf_column;

typedef struct cf_ancestor {
    uint32_t oid;
    const char *schema;
    const char *name;
} cf_ancestor;

typedef struct cf_table {
    uint32_t oid;
    const char *schema;
    const char *name;
    const char *encoding;  /* PostgreSQL's name for it */
    char replica_identity; /* as pg_class.relreplident */
    bool deferrable_key;
    const cf_column *columns; /* by rising number */
    int column_count;
    const cf_ancestor *ancestors; /* of a partition, nearest first */
    int ancestor_count;
    const char *partition_bound; /* of a partition, as pg_get_expr prints it; or "" */
    char partition_strategy;     /* of a partitioned table: 'l', 'r' or 'h'; or 0 */
    const int *partition_key;    /* column numbers; 0 for an expression */
    int partition_key_count;
    const int *excluded; /* in a spool in format 2: the numbers of the columns that its selection leaves out */
    int excluded_count;

    /* The library derives the rest. */
    const char *label; /* schema.name in UTF-8, quoted where needed and safe for a terminal */
    const int *key;    /* indexes of the columns that identify a row in updates and deletes */
    int key_count;     /* 0 if there are none: then only a whole old row identifies it */
} cf_table;

/*
 * Copies a description that you filled in. Only tables from this function or from a reader may be given to the rest
 * of the library. A NULL string counts as "", and a NULL base_type.name as `type`.
 */
CF_API const cf_table *cf_table_create(const cf_table *description, cf_error *error);

/* Tables are immutable and counted. Create and retain each give you one reference, which you release. */
CF_API const cf_table *cf_table_retain(const cf_table *table);
CF_API void cf_table_release(const cf_table *table);

/* The index of the column with this name, or -1. */
CF_API int cf_table_find_column(const cf_table *table, const char *name);

#endif
