/* Looks ahead for that snapshot. */
#include "apply/drift.h"

#include "base/error.h"
#include "codec/change.h"

static epoch_lsn end_of(const cf_change *change)
{
    return (epoch_lsn){change->source->epoch, change->transaction->end_lsn};
}

static bool mends(const cf_change *change, drift d)
{
    if (!transaction_is_later_snapshot(change->transaction) || !comes_before(d.at, end_of(change)))
        return false;
    return transaction_is_reseed(change->transaction) ||
           (change->op == CF_REPLACE && change->table->oid == d.table_oid);
}

bool drift_is_mended(drift d, cf_reader *reader, const cf_observer *observer)
{
    enum { CHANGES_BETWEEN_STOPS = 4096 };
    const cf_change *change;
    cf_error ignored;

    for (uint64_t count = 1; cf_reader_next(reader, &change, &ignored) == CF_MORE; count++) {
        if (mends(change, d))
            return true;
        if (count % CHANGES_BETWEEN_STOPS == 0 && observer_stops(observer))
            break;
    }
    return false;
}

bool drifts_have(const buffer *drifts, const cf_change *change)
{
    for (size_t i = 0; i < BUFFER_COUNT(drifts, drift); i++) {
        drift d = BUFFER_ITEMS(drifts, drift)[i];

        if (change->table->oid == d.table_oid && change->source->epoch == d.at.epoch &&
            change->transaction->end_lsn == d.at.lsn)
            return true;
    }
    return false;
}
