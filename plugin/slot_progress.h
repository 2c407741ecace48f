/* Moving the slot that this process holds. */
#ifndef PLUGIN_SLOT_PROGRESS_H
#define PLUGIN_SLOT_PROGRESS_H

#include "compat.h"

/* Durably, and never back. */
void confirm_slot(XLogRecPtr lsn);

/*
 * As it reads, the server proposes how far the slot's restart position and xmin may move once a position is confirmed.
 * It keeps only the first proposal until then, so a long read with no confirmation would free next to no WAL.
 * Zeros are none.
 */
typedef struct slot_proposals {
    XLogRecPtr restart;
    XLogRecPtr restart_needs;
    TransactionId xmin;
    XLogRecPtr xmin_needs;
} slot_proposals;

/* The first takes what the server has proposed, so that it proposes again. The second gives it the last of them back.
 */
void proposals_take(slot_proposals *p);
void proposals_give_back(const slot_proposals *p);

#endif
