/* The SQL that describes objects, on every supported version of the server. */
#ifndef SCHEMA_OBJECT_QUERIES_H
#define SCHEMA_OBJECT_QUERIES_H

#include "schema/query.h"

/*
 * Each takes an array of the catalog's OIDs. A query for objects gives OID, kind, schema, name, table and table OID;
 * one for parts gives the object's OID, number and name. Every further column is a trait of that name.
 */
typedef struct catalog_description {
    uint32_t catalog;
    named_query objects;
    named_query parts;
} catalog_description;

enum { OBJECT_FIELD_COUNT = 6, PART_FIELD_COUNT = 3 };

/* It ends with catalog 0, which stands for all that are only named, and takes that catalog's OID too. */
extern const catalog_description catalog_descriptions[];

#endif
