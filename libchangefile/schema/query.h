/* Queries of a server's catalogs, whether a client asks them or the server itself. */
#ifndef SCHEMA_QUERY_H
#define SCHEMA_QUERY_H

#include <changefile/object.h>

/* A query that is asked often. It must be static, and is prepared at its first use in a session. */
typedef struct named_query {
    const char *name;
    const char *sql;
} named_query;

enum { MOST_CATALOG_PARAMETERS = 3, MOST_CATALOG_FIELDS = 40 };

/* Each field has its column's name, and its text or NULL. */
typedef struct catalog_row {
    cf_trait fields[MOST_CATALOG_FIELDS];
    int width;
} catalog_row;

typedef struct catalog_request {
    const named_query *query;
    const char *parameters[MOST_CATALOG_PARAMETERS]; /* text; NULL after the last */
    bool (*take)(void *taker, const catalog_row *row, cf_error *error);
    void *taker;
} catalog_request;

/* Runs the query under the pinned settings, which have an empty search path. It may leave by longjmp. */
typedef bool (*catalog_asker)(void *context, const catalog_request *request, cf_error *error);

#endif
