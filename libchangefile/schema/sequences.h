/* Samples of the source's sequences for a spool: which are read, which are news, and when they are written. */
#ifndef SCHEMA_SEQUENCES_H
#define SCHEMA_SEQUENCES_H

#include "base/map.h"
#include "codec/change.h"
#include "schema/query.h"
#include "spool/schedule.h"
#include "stream/selector.h"

// clang-format off
/* A subquery for the OIDs of the tables that own a sequence or use it, also by way of a domain or a function. */
#define TABLES_OF_SEQUENCE(sequence) \
    "(WITH RECURSIVE users(catalog, id) AS (SELECT 'pg_class'::regclass::oid, " sequence \
    "  UNION SELECT classid, objid FROM users, LATERAL (SELECT * FROM pg_depend WHERE refclassid = catalog" \
    "  AND refobjid = id AND (id = " sequence " OR catalog IN ('pg_type'::regclass, 'pg_proc'::regclass)) OFFSET 0) d)" \
    " SELECT DISTINCT relation FROM users, LATERAL (SELECT CASE catalog" \
    "  WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = id)" \
    "  WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = id)" \
    "  WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = id)" \
    "  WHEN 'pg_class'::regclass THEN CASE WHEN id <> " sequence " THEN id ELSE (SELECT refobjid FROM pg_depend" \
    "   WHERE classid = catalog AND objid = id AND refclassid = catalog AND deptype IN ('a', 'i') LIMIT 1) END" \
    "  END OFFSET 0) r(relation) WHERE (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = relation))"
// clang-format on

typedef struct sequence_reading {
    uint32_t oid;
    const char *schema;
    const char *name;
    int64_t start;
    bool is_news;

    /* Its user sets these. A sequence that has gone, or that DDL keeps locked, stays unread. */
    bool is_read;
    bool is_locked;
    bool called;
    int64_t value;
} sequence_reading;

/* Zeros, with the first six set. All its memory hangs from the struct, so a callback may leave by longjmp. */
typedef struct sampler {
    spool_writer *spool;  /* NULL for one who only reads them */
    const char *encoding; /* the source's, in that case */
    cf_selector *selector;
    const cf_observer *observer;
    /* Calls sampler_list, fills in `readings`, calls sampler_find_news, and for news sampler_schedule. */
    bool (*take)(void *context, cf_error *error);
    void *context;

    buffer readings; /* of sequence_reading, by rising OID */
    cf_lsn due_at;   /* where the readings belong in the stream; 0 if none wait */
    uint64_t digest; /* of the readings */
    map written;     /* by the fingerprints of the states that the spool has last */
    map warned;
    bool seal_is_asked;
    bool seal_is_sampled;
    int64_t seal_wanted_at; /* 0 unless a seal waits for its sample */
    uint64_t open_number;   /* of the batch, at the last look; 0 before that */
    buffer ancestors;
    arena memory;
} sampler;

/* The selected sequences that the role may read. It warns once of each other one. */
bool sampler_list(sampler *s, catalog_asker ask, void *context, cf_error *error);
bool sampler_find_news(sampler *s, bool *has_news, cf_error *error);
/* `lsn` is the end of the WAL after the values were read. */
void sampler_schedule(sampler *s, cf_lsn lsn);

/* In place of the last two: gives the readings to a snapshot, as changes with no source or transaction. */
bool sampler_write_all(sampler *s, change_sink sink, void *context, cf_error *error);

/* Before each change of the stream is written. */
bool sampler_meet_change(sampler *s, const cf_change *change, cf_error *error);
static inline bool sampler_meet(sampler *s, const cf_change *change, cf_error *error)
{
    return !s->due_at || sampler_meet_change(s, change, error);
}

/* Between transactions: writes the sample that waits, if the stream has got there. */
bool sampler_catch_up(sampler *s, cf_error *error);

/* In place of spool_run_schedule. A seal takes a sample, and waits a moment for the stream to reach it. */
bool sampler_run_schedule(sampler *s, spool_demand demand, bool *synced, cf_error *error);
static inline bool sampler_owes_seal(const sampler *s)
{
    return s->seal_is_asked;
}

void sampler_free(sampler *s);

#endif
