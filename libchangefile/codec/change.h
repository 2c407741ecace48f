/* Small things about changes that many parts need. */
#ifndef CODEC_CHANGE_H
#define CODEC_CHANGE_H

#include "base/arena.h"
#include "base/error.h"

#include <changefile/change.h>

typedef bool (*change_sink)(void *context, const cf_change *change, cf_error *error);

static inline bool op_is_row(cf_op op)
{
    return op >= CF_INSERT && op <= CF_ROW;
}

/* Those that make up a run. */
static inline bool op_is_schema(cf_op op)
{
    return op == CF_SCHEMA || op == CF_DROP || op == CF_OBJECT;
}

/* The flag of a CF_OBJECT that the selection does not take, for a reader that hands those out too. */
enum { CHANGE_LEFT_OUT = 1 << 30 };

/* What may be kept of a transaction once the reader has gone on. */
static inline cf_transaction transaction_without_texts(const cf_transaction *t)
{
    cf_transaction kept = *t;

    kept.origin = NULL;
    kept.actor = NULL;
    return kept;
}

/* The same with its origin and actor, which live in `memory`. A failure shows there. */
cf_transaction transaction_copy(const cf_transaction *t, arena *memory);

bool source_same_database(const cf_source *a, const cf_source *b);

static inline bool transaction_is_reseed(const cf_transaction *t)
{
    return (t->flags & CF_SNAPSHOT) && (t->flags & CF_RESNAPSHOT);
}

/* A net effect that only holds one has the flag too, and other changes beside. */
static inline bool transaction_is_later_snapshot(const cf_transaction *t)
{
    return (t->flags & CF_RESNAPSHOT) && (t->flags & (CF_UNORDERED | CF_SNAPSHOT)) != CF_UNORDERED;
}

static inline bool transaction_is_any_snapshot(const cf_transaction *t)
{
    return (t->flags & CF_SNAPSHOT) || transaction_is_later_snapshot(t);
}

/* Whether the change's table is no longer stale after it, unless it is marked so again. */
static inline bool change_ends_staleness(const cf_change *change)
{
    return change->op == CF_DROP || (change->op == CF_SCHEMA && (change->flags & CF_LEFT)) ||
           (change->op == CF_REPLACE && change->transaction && (change->transaction->flags & CF_RESNAPSHOT));
}

/* Of the database that a history's changes come from now. */
static inline uint64_t source_present_system(const cf_source *s)
{
    return s->successor_database_oid ? s->successor_system_identifier : s->system_identifier;
}

static inline uint32_t source_present_oid(const cf_source *s)
{
    return s->successor_database_oid ? s->successor_database_oid : s->database_oid;
}

static inline bool source_same_present(const cf_source *a, const cf_source *b)
{
    return source_present_system(a) == source_present_system(b) && source_present_oid(a) == source_present_oid(b);
}

static inline bool source_is_now(const cf_source *history, const cf_source *database)
{
    return source_present_system(history) == database->system_identifier &&
           source_present_oid(history) == database->database_oid;
}

/* For those who cannot go on past a CF_GAP, or past an update or delete that names no row. */
bool fail_gap(const cf_change *gap, cf_error *error);
bool fail_no_identity(const cf_change *change, cf_error *error);

#endif
