/* Names of operations, and errors about changes. */
#include "codec/change.h"

#include "codec/value.h"

static const char *copy_text(const char *text, arena *memory)
{
    return text ? arena_string(memory, text) : NULL;
}

static const char *const *copy_texts(const char *const *texts, int count, arena *memory)
{
    const char **copies = count > 0 ? arena_alloc(memory, (size_t)count * sizeof *copies) : NULL;

    for (int i = 0; copies && i < count; i++)
        copies[i] = arena_string(memory, texts[i]);
    return copies;
}

cf_transaction transaction_copy(const cf_transaction *t, arena *memory)
{
    cf_transaction copy = transaction_without_texts(t);
    cf_actor *actor = t->actor ? arena_copy(memory, t->actor, sizeof *actor) : NULL;

    copy.origin = copy_text(t->origin, memory);
    if (actor) {
        actor->role = copy_text(actor->role, memory);
        actor->acting_as = copy_texts(actor->acting_as, actor->acting_as_count, memory);
        actor->application = copy_text(actor->application, memory);
        actor->client = copy_text(actor->client, memory);
        actor->statements = copy_texts(actor->statements, actor->statement_count, memory);
        copy.actor = memory->failed ? NULL : actor;
    }
    return copy;
}

bool source_same_database(const cf_source *a, const cf_source *b)
{
    return a->system_identifier == b->system_identifier && a->database_oid == b->database_oid;
}

const char *cf_op_name(cf_op op)
{
    static const char *const names[] = {"begin",   "commit",   "insert",  "update",   "delete",
                                        "row",     "truncate", "replace", "schema",   "drop",
                                        "message", "gap",      "object",  "sequence", "stale"};

    return (size_t)op < LENGTH(names) ? names[op] : "unknown";
}

const char *cf_change_staleness(const cf_change *change)
{
    if (change->op == CF_STALE)
        return change->content;
    if (change->op == CF_SCHEMA && (change->flags & CF_ENTERED))
        return "it entered the selection without its rows";
    if ((change->op != CF_UPDATE && change->op != CF_DELETE) || change->table->key_count > 0)
        return NULL;
    return change->table->replica_identity == 'f' && row_is_whole(change->old_row, change->table->column_count) ? NULL
           : change->transaction->flags & CF_GUARDED                                                            ? NULL
                                                     : "it has no replica identity, and a row was updated or deleted";
}

bool fail_gap(const cf_change *gap, cf_error *error)
{
    const cf_transaction *t = gap->transaction;
    cf_label end = cf_position_label(gap->source->epoch, t->end_lsn);

    if (t->flags & CF_SNAPSHOT) {
        fail(error, CF_ERROR_REFUSED, "the input has a gap: the transactions before the reseed at %s were lost",
             end.text);
        with_detail(error, "The reseed's snapshot makes up for them, but the selection does not take all of that.");
    } else {
        fail(error, CF_ERROR_REFUSED, "the input has a gap: the transactions between %s and %s were lost",
             cf_position_label(gap->source->epoch, t->commit_lsn).text, end.text);
    }
    return with_facts(error, CF_REASON_GAP, end.text, "");
}

bool fail_no_identity(const cf_change *change, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot replay the %s of a row in table %s: the source did not log which row it was",
         cf_op_name(change->op), change->table->label);
    with_detail(error, "The table has no usable replica identity. This is transaction %u, which ends at %s.",
                change->transaction->xid, cf_lsn_label(change->transaction->end_lsn).text);
    with_hint(error, "On the source, give the table a primary key that is not deferrable, or REPLICA IDENTITY FULL.");
    return with_facts(error, CF_REASON_TABLE_IN_THE_WAY, number_label(change->transaction->xid).text, "");
}
