/* What tells that the source's catalog has changed, and which tables that concerns. */
#ifndef CAPTURE_FINGERPRINTS_H
#define CAPTURE_FINGERPRINTS_H

#include "base/map.h"
#include "capture/visibility.h"

/* The catalog as a whole. Temporary objects do not count. */
typedef struct catalog_digest {
    uint64_t schema;   /* it changes with DDL */
    uint64_t storage;  /* this one with VACUUM FULL and TRUNCATE too */
    uint64_t changers; /* and this one with DDL that is not visible yet; it is not stored */
} catalog_digest;

/* `seen` may be NULL. */
bool digest_take(session *sql, catalog_digest *digest, visibility *seen, cf_error *error);

/* Of what can change under an open writer, since that takes no lock on its table: types, and the publication. */
typedef struct unlocked_digest {
    uint64_t hash;
    uint64_t since_xid;
} unlocked_digest;

/* It takes zeros, or the earlier one with which it is to be compared. */
bool digest_unlocked(session *sql, const char *publication, unlocked_digest *digest, cf_error *error);

enum { ALL_ARE_UNSETTLED = 0 };

/*
 * The tables for which a transaction that is not visible has changed one of those. It may have committed, and then
 * the server decodes by its changes, also the rows of later commits that are visible already.
 */
bool unsettled_find(map *oids, session *sql, const char *publication, cf_error *error);

/* Zeros are none. */
typedef struct fingerprints {
    catalog_digest digest;
    map tables;   /* by OID, of every logged table; they point into `bytes` */
    buffer bytes; /* all of it, as it is stored */
} fingerprints;

/* With the name of a slot, a table that may have changed since that began gets one that equals no other. */
bool fingerprints_take(fingerprints *f, session *sql, const char *publication, const char *since_slot, cf_error *error);
bool fingerprints_load(fingerprints *f, span bytes, cf_error *error);

/* Whether the table is in both, and its rows since `before` are all published, and mean what they did. */
bool fingerprints_agree(const fingerprints *before, const fingerprints *now, uint32_t oid);
/* The same of all tables that either has. */
bool fingerprints_all_agree(const fingerprints *before, const fingerprints *now);

bool fingerprints_say_published(const fingerprints *f, uint32_t oid);
/* Whether it is a partition that the publication does not list, for which hidden_listings_find must be asked too. */
bool fingerprints_may_hide_listing(const fingerprints *f, uint32_t oid);
/* Gives a table that it has a fingerprint that equals no other, after which its hidden listings are no matter. */
void fingerprints_spoil(fingerprints *f, uint32_t oid);

void fingerprints_free(fingerprints *f);

#endif
