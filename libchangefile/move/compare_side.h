/* One of the two databases of a comparison, as of one snapshot. */
#ifndef MOVE_COMPARE_SIDE_H
#define MOVE_COMPARE_SIDE_H

#include "capture/source.h"
#include "schema/snapshot_objects.h"

enum { SOURCE, TARGET, SIDES };

typedef struct side_table {
    const cf_table *table; /* without its excluded columns */
    uint64_t blocks;
    const char *users_rows; /* of an extension's table, its WHERE clause; otherwise "" */
    bool is_selected;
    bool is_unlogged;
    bool is_used; /* its rows are compared */
} side_table;

/* Zeros, with the server connected and the selectors set, which it then owns. */
typedef struct compare_side {
    capture_source source; /* its SQL session is the leader, which holds the snapshot and the locks */
    cf_selector *recorded; /* the spool's selection */
    cf_selector *asked;    /* the caller's */

    session *leader;
    session present; /* outside the snapshot */
    const char *encoding;
    int version;
    const char *hash_probe; /* differs between byte orders */
    const char *snapshot;
    buffer trusted_roles;
    bool has_suspects;
    buffer tables;  /* of side_table, by schema and name */
    buffer oids;    /* of uint32_t: the selected tables */
    buffer objects; /* of const cf_object * */
    snapshot_objects describing;
    arena memory;
    arena scratch;
} compare_side;

#define TABLES_OF(side) BUFFER_ITEMS(&(side)->tables, side_table)
#define TABLE_COUNT(side) BUFFER_COUNT(&(side)->tables, side_table)

bool side_prepare(compare_side *s, const char *encoding, const char *trust, cf_error *error);

/* In the leader's transaction, which has its snapshot or takes it now. */
bool side_list_tables(compare_side *s, cf_error *error);
side_table *side_find_table(const compare_side *s, const char *schema, const char *name);

/* Locks the tables that are used. Sets `*changed` if one is no longer what the snapshot shows. */
bool side_lock_tables(compare_side *s, bool *changed, cf_error *error);
bool side_describe(compare_side *s, cf_error *error);

/* Whether DDL since the snapshot may have changed how an object or a value was printed. */
bool side_find_spoiled(compare_side *s, bool *spoiled, cf_error *error);

/* Another session with the leader's snapshot. It gives up on a lock soon, since DDL may wait for the leader's. */
bool side_open_helper(compare_side *s, session *helper, cf_error *error);
/* Gives back the locks that the leader or a helper took since it was ready, and ends its failure. */
#define BACK_TO_READY "ROLLBACK TO ready"

/* Ask just before each query. `tables` is of side_table *. */
bool side_check_trust(compare_side *s, side_table *const *tables, size_t count, cf_error *error);

/* Says which side failed to read. */
bool side_fail_reading(compare_side *s, cf_error *error);
void side_free(compare_side *s);

#endif
