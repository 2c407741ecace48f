/* Only the slot's holder writes its proposals, so that one may read them without the lock. */
#include "slot_progress.h"

#include "storage/spin.h"

void confirm_slot(XLogRecPtr lsn)
{
    if (lsn <= MyReplicationSlot->data.confirmed_flush)
        return;
    LogicalConfirmReceivedLocation(lsn);
    ReplicationSlotMarkDirty();
    ReplicationSlotSave();
}

void proposals_take(slot_proposals *p)
{
    ReplicationSlot *slot = MyReplicationSlot;

    if (!slot->candidate_restart_valid && !slot->candidate_xmin_lsn)
        return;
    SpinLockAcquire(&slot->mutex);
    if (slot->candidate_restart_valid > slot->data.confirmed_flush) {
        p->restart = slot->candidate_restart_lsn;
        p->restart_needs = slot->candidate_restart_valid;
    }
    if (slot->candidate_xmin_lsn > slot->data.confirmed_flush) {
        p->xmin = slot->candidate_catalog_xmin;
        p->xmin_needs = slot->candidate_xmin_lsn;
    }
    slot->candidate_restart_lsn = slot->candidate_restart_valid = slot->candidate_xmin_lsn = InvalidXLogRecPtr;
    slot->candidate_catalog_xmin = InvalidTransactionId;
    SpinLockRelease(&slot->mutex);
}

void proposals_give_back(const slot_proposals *p)
{
    ReplicationSlot *slot = MyReplicationSlot;

    SpinLockAcquire(&slot->mutex);
    if (!slot->candidate_restart_valid && p->restart > slot->data.restart_lsn) {
        slot->candidate_restart_lsn = p->restart;
        slot->candidate_restart_valid = p->restart_needs;
    }
    if (!slot->candidate_xmin_lsn && p->xmin_needs && TransactionIdFollows(p->xmin, slot->data.catalog_xmin)) {
        slot->candidate_catalog_xmin = p->xmin;
        slot->candidate_xmin_lsn = p->xmin_needs;
    }
    SpinLockRelease(&slot->mutex);
}
