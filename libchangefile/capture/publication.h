/* The publication through which pgoutput sends the selected tables. */
#ifndef CAPTURE_PUBLICATION_H
#define CAPTURE_PUBLICATION_H

#include "capture/fingerprints.h"
#include "capture/source.h"

/* SQL: the OIDs of the tables in the publication that $1 names. */
#define PUBLISHED_SQL "SELECT relid FROM pg_publication, pg_get_publication_tables(pubname::text) WHERE pubname = $1"

/* SQL, of pg_class c. No publication has virtual columns, so the server takes no identity that includes one. */
#define HAS_VIRTUAL_COLUMN_SQL "EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v')"
/* Whether the server would refuse its updates if it were published. */
#define IS_UNFIT_SQL                                                                                                   \
    "(" IS_KEYLESS_SQL " OR relkind = 'r' AND relpersistence = 'p' AND relreplident = 'f' AND " HAS_VIRTUAL_COLUMN_SQL \
    ")"
/* The statement that mends that, or NULL if only a new key does. */
#define MAKE_FIT_SQL                                                                                                   \
    "CASE WHEN NOT " HAS_VIRTUAL_COLUMN_SQL " THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', c.oid::regclass)"   \
    " WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)"                     \
    " THEN format('ALTER TABLE %s REPLICA IDENTITY DEFAULT;', c.oid::regclass) END"

/* The name of the one that capture makes for a slot. */
const char *publication_name_for(const char *slot, arena *memory);

/*
 * Makes capture's own list the selected tables that it may, or checks someone else's. With `wants_all`, a table that
 * cannot be in it is an error, before anything is changed.
 */
bool publication_update(const capture_source *source, session *sql, bool wants_all, cf_error *error);
/* Whether someone else's has all changes of its tables, or capture may make its own. It changes nothing. */
bool publication_check(const capture_source *source, session *sql, bool *exists, cf_error *error);
/* Takes the tables with no replica identity out of capture's own. It waits only a moment for their locks. */
bool publication_shed_keyless(const capture_source *source, session *sql, cf_error *error);
/* Warns of each selected table whose changes lack its generated columns, and so cost a copy. */
bool publication_warn_of_copies(capture_source *source, cf_error *error);
bool publication_exists(session *sql, const char *name, bool *exists, cf_error *error);
bool publication_drop(session *sql, const char *name, cf_error *error);
/* Drops capture's own after a start that came to no slot, since it would limit the source for nothing. */
void publication_abandon(const capture_source *source);
/* If the stream has failed for want of the publication, says that the slot cannot go on. Returns false. */
bool publication_explain_loss(const capture_source *source, cf_error *error);

/* Zeros are none. */
typedef struct unpublished {
    PGresult *tables;
    map rows; /* OID to the number of its row */
} unpublished;

bool unpublished_find(unpublished *u, const capture_source *source, session *sql, const fingerprints *prints,
                      cf_error *error);
/* False if the table is not published, with why. `*is_new` then says that an update would publish it. */
bool unpublished_check(const unpublished *u, const capture_source *source, const cf_table *table, bool *is_new,
                       cf_error *error);
void unpublished_free(unpublished *u);

#endif
