/* What readers hand out and writers take: CF_BEGIN, changes, CF_COMMIT, and so on in commit order. */
#ifndef CHANGEFILE_CHANGE_H
#define CHANGEFILE_CHANGE_H

#include <changefile/object.h>
#include <changefile/table.h>

/* The database that changes come from. */
typedef struct cf_source {
    uint64_t system_identifier;
    uint32_t timeline;
    uint32_t database_oid;
    char database[64];
    char encoding[32]; /* PostgreSQL's name for it */
    uint32_t server_version;
    const char *selection; /* what was selected, in UTF-8; "" for everything */
    bool patch;            /* a one-off patch, which is no stretch of the source's history */
    int format;            /* 2 if there are objects and samples too; otherwise 1, or 0 for the same */

    /* In a spool, each reseed begins an epoch. Neither LSNs nor OIDs can be compared across epochs. */
    uint32_t epoch;
    uint32_t selection_version; /* it rises whenever a spool's selection changes */

    /* A history keeps its first database's identity. These are that of a restored one that has taken over, or 0. */
    uint64_t successor_system_identifier;
    uint32_t successor_database_oid;

    bool from_pgoutput; /* so DDL comes only with later snapshots, and no transaction has an actor */
} cf_source;

enum cf_transaction_flag {
    CF_SNAPSHOT = 1,         /* every selected table, whole */
    CF_UNORDERED = 2,        /* a net effect: the updates of a table take place all at once */
    CF_GUARDED = 4,          /* each old value must still be there, not only the key */
    CF_NONTRANSACTIONAL = 8, /* only the wrapping of one message that was sent outside a transaction */
    CF_SAMPLE = 16,          /* only the wrapping of CF_SEQUENCE; it has the position of the transaction before it */

    /*
     * Some tables, whole, in place of what came before. After it only those are stale that it marks so. With
     * CF_SNAPSHOT it is a reseed: it begins an epoch, with a CF_GAP and then every selected table.
     */
    CF_RESNAPSHOT = 32,

    /* From pgoutput, while DDL awaits its snapshot: the transaction may have done more than it tells. */
    CF_INCOMPLETE = 64,
};

/* Who ran a transaction. The texts are in the source's encoding, and all but the roles are the client's own choice. */
typedef struct cf_actor {
    const char *role;             /* the one that logged in */
    const char *const *acting_as; /* other roles that it wrote as, by SET ROLE or SET SESSION AUTHORIZATION */
    int acting_as_count;
    const char *application;       /* NULL if it had no name */
    const char *client;            /* its address; NULL for a Unix socket and for the server's own processes */
    const char *const *statements; /* those that wrote, if the source records them */
    int statement_count;
} cf_actor;

typedef struct cf_transaction {
    uint32_t xid;
    uint32_t flags;
    cf_lsn commit_lsn; /* where its commit record starts; for a net effect, that of the first transaction in it */
    cf_lsn end_lsn;    /* where it ends: the position to resume from */
    cf_time time;
    uint32_t origin_id;    /* 0 if local */
    const char *origin;    /* NULL if local */
    const cf_actor *actor; /* NULL if it was not recorded */
} cf_transaction;

typedef enum cf_op {
    CF_BEGIN,
    CF_COMMIT,
    CF_INSERT,
    CF_UPDATE,
    CF_DELETE,
    CF_ROW,      /* one of the rows that follow CF_REPLACE */
    CF_TRUNCATE, /* one for each table */
    CF_REPLACE,  /* a snapshot or a rewrite: all rows of the table give way to those that follow */
    CF_SCHEMA,   /* the table was changed, or is described for the first time */
    CF_DROP,
    CF_MESSAGE,
    CF_GAP, /* the transactions between this one's commit_lsn and end_lsn were lost */
    /* A reader hands these out only after cf_reader_want_objects. */
    CF_OBJECT,   /* an object of the schema was created, altered or dropped; with no flag, it is only described */
    CF_SEQUENCE, /* a sample: `object` has a sequence's names, and the traits "value" and "called" */
    /* Format 2, for every reader. */
    CF_STALE, /* the table's history is incomplete from here on; `content` says why, in UTF-8 */
} cf_op;

enum cf_change_flag {
    CF_CASCADE = 1,          /* CF_TRUNCATE */
    CF_RESTART_IDENTITY = 2, /* CF_TRUNCATE */
    CF_ALTERED = 4,          /* CF_SCHEMA, CF_OBJECT: this transaction ran DDL on it */
    CF_CREATED = 8,          /* CF_SCHEMA, CF_OBJECT: this transaction created it */
    CF_ENTERED = 16,         /* CF_SCHEMA: it came into the selection, so its earlier changes are missing */
    CF_LEFT = 32,            /* CF_SCHEMA: it left the selection, so its later changes are missing */
    CF_REWRITTEN = 64,       /* CF_OBJECT: a rewrite follows, which may give the columns that were altered new values */
};

typedef struct cf_change {
    cf_op op;
    uint32_t flags;
    const cf_source *source;
    const cf_transaction *transaction;
    const cf_table *table;    /* NULL for CF_BEGIN, CF_COMMIT, CF_MESSAGE and CF_GAP */
    const cf_table *previous; /* CF_SCHEMA: the table as it was, if that is known */

    /*
     * Each has a cell for each column, or is NULL. An update has an old row only if the server logged one: when the
     * key changed, or under REPLICA IDENTITY FULL. A delete lacks one if the table has no replica identity.
     */
    const cf_value *old_row;
    const cf_value *new_row;

    const char *prefix;  /* CF_MESSAGE */
    const char *content; /* CF_MESSAGE; CF_STALE, where it is terminated */
    size_t content_size;

    /* CF_OBJECT. `table` is then the table that it is or belongs to, if that has been described. */
    const cf_object *object;          /* NULL if it was dropped */
    const cf_object *previous_object; /* NULL unless it was altered or dropped */

    /*
     * CF_SCHEMA, CF_DROP and CF_OBJECT come in runs, after each of which the schema is one that the source had. A
     * reader marks the first of each, since two runs meet where the rows between them are left out.
     */
    bool starts_run;
} cf_change;

/* "insert", "update" and so on. */
CF_API const char *cf_op_name(cf_op op);

/*
 * Why the change leaves its table *stale*, or NULL if it does not. That is so after a CF_STALE, an update or delete
 * that names no row, and CF_ENTERED. It lasts until the table's CF_DROP or CF_LEFT, or the next CF_RESNAPSHOT.
 */
CF_API const char *cf_change_staleness(const cf_change *change);

#endif
