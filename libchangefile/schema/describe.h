/* Makes a table's description from catalog rows, whether they come from a client's queries or the server's scans. */
#ifndef SCHEMA_DESCRIBE_H
#define SCHEMA_DESCRIBE_H

#include <changefile/table.h>

/* Of pg_attribute: a user's column that is not dropped. */
typedef struct attribute_row {
    const char *name;
    int number;
    uint32_t type;
    int32_t modifier;
    bool not_null;
    char generated;
    char identity;
} attribute_row;

/* Of pg_type. */
typedef struct type_row {
    uint32_t oid;
    const char *schema;
    const char *name;
    char kind;
    char storage;
    uint32_t element; /* 0 unless it is subscripted as an array */
    uint32_t base;    /* of a domain */
    int32_t base_modifier;
} type_row;

/* Of pg_index. */
typedef struct index_row {
    bool primary;
    bool replica_identity;
    bool valid;
    bool immediate;
    const int *key; /* column numbers */
    int key_count;
} index_row;

/* Each gives false or NULL if it fails, and keeps the error in its context. What they give lasts as the table does. */
typedef struct catalog_lookups {
    /* Leaves `*parent` alone if there is none. */
    bool (*parent)(void *context, uint32_t table, cf_ancestor *parent, bool *parent_is_partition);
    bool (*type)(void *context, uint32_t oid, type_row *type);
    const char *(*type_text)(void *context, uint32_t type, int32_t modifier); /* as format_type */
    const cf_enum_label *(*labels)(void *context, uint32_t type, int *count); /* in the enum's order */
    void *(*allocate)(void *context, size_t size);
} catalog_lookups;

typedef struct describer {
    const catalog_lookups *lookups;
    void *context;
    cf_table *table;    /* with its OID and replica identity set */
    cf_column *columns; /* the table's, with room for all */
    bool with_virtual;  /* virtual generated columns, which no row of a source holds */
} describer;

/* For a partition. */
bool describe_ancestors(const describer *d);

/* For each column by rising number, and then for each index. */
bool describe_column(const describer *d, const attribute_row *attribute);
void describe_index(const describer *d, const index_row *index);

/* A part of a column's description that is missing. */
typedef struct column_flaw {
    int number;
    bool of_added_value; /* which only the transaction that adds the column needs */
    const char *why;     /* in UTF-8 */
} column_flaw;

/* Leaves out the largest added value or list of labels, and says which. False once a frame can hold the description. */
bool describe_trim(const cf_table *table, cf_column *columns, column_flaw *flaw);

#endif
