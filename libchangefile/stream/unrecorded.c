/* Counts the transactions that have no actor, and says from where the input has one for each. */
#include "stream/unrecorded.h"

#include <string.h>

void unrecorded_add(unrecorded *u, const cf_transaction *t, cf_label end)
{
    if (u->count == 0) {
        u->first = transaction_without_texts(t);
        u->first_end = end;
    }
    u->count += u->count == 0 || strcmp(end.text, u->last_end.text) != 0;
    u->last_end = end;
    u->recording_follows = false;
}

bool unrecorded_check(const unrecorded *u, cf_error *error)
{
    if (u->count == 0)
        return true;

    bool is_net = u->first.flags & CF_UNORDERED;

    if (is_net)
        fail(error, CF_ERROR_REFUSED,
             "cannot select by role or application: the changes up to %s are a net effect, which does not say who "
             "made them",
             u->first_end.text);
    else
        fail(error, CF_ERROR_REFUSED,
             "cannot select by role or application: they were not recorded for transaction %u, which ends at %s",
             u->first.xid, u->first_end.text);
    if (u->count > 1)
        with_detail(error, "%llu of the selected transactions lack them, and the last of those ends at %s.",
                    (unsigned long long)u->count, u->last_end.text);
    if (!is_net || u->count > 1)
        with_hint(error, "The source records them while shared_preload_libraries has pgrepack_fmt, which takes a "
                         "restart, and pgrepack_fmt.record_actors is on.");
    return (is_net && u->count == 1) || u->recording_follows
               ? with_facts(error, CF_REASON_NO_ACTOR, u->last_end.text, "")
               : false;
}
