/* The SQL that finds objects, and how they depend on each other. Rows start with a catalog and an OID. */
#ifndef SCHEMA_GRAPH_QUERIES_H
#define SCHEMA_GRAPH_QUERIES_H

#include "schema/query.h"

/* Of the catalogs whose objects are only named. The first column of each is its rows' OID. */
// clang-format off
#define NAMED_CATALOGS(X) \
    X("pg_am", 2601) X("pg_cast", 2605) X("pg_conversion", 2607) \
    X("pg_default_acl", 826) X("pg_event_trigger", 3466) X("pg_foreign_data_wrapper", 2328) \
    X("pg_foreign_server", 1417) X("pg_language", 2612) X("pg_opclass", 2616) \
    X("pg_operator", 2617) X("pg_opfamily", 2753) X("pg_publication", 6104) \
    X("pg_transform", 3576) X("pg_ts_config", 3602) X("pg_ts_dict", 3600) \
    X("pg_ts_parser", 3601) X("pg_ts_template", 3764)
// clang-format on

/* SQL, on what pg_identify_object gives. Capture's own publications are no part of the schema. */
#define IS_NOT_OUR_PUBLICATION "(type <> 'publication' OR identity !~ '^changecat_')"

/* These take arrays of catalogs and of OIDs. */
extern const named_query owners_query;
extern const named_query needs_query;      /* then the need's catalog, OID, column and kind */
extern const named_query dependents_query; /* with a third, of columns; then the place in the arrays, from 1 */

extern const named_query all_objects_query;
extern const named_query namesakes_query; /* takes arrays of schemas, tables and names */

#endif
