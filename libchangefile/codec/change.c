/* Names of operations, and errors about changes. */
#include "codec/change.h"

bool source_same_database(const cf_source *a, const cf_source *b)
{
    return a->system_identifier == b->system_identifier && a->database_oid == b->database_oid;
}

const char *cf_op_name(cf_op op)
{
    static const char *const names[] = {"begin",   "commit", "insert", "update",  "delete", "row",    "truncate",
                                        "replace", "schema", "drop",   "message", "gap",    "object", "sequence"};

    return (size_t)op < LENGTH(names) ? names[op] : "unknown";
}

bool fail_gap(const cf_transaction *t, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the input has a gap: the transactions between %s and %s were lost",
         cf_lsn_label(t->commit_lsn).text, cf_lsn_label(t->end_lsn).text);
    return with_facts(error, CF_REASON_GAP, cf_lsn_label(t->end_lsn).text, "");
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
