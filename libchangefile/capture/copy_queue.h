/* Hands pieces to the helpers, and what they make of them to the leader, in the pieces' order. */
#ifndef CAPTURE_COPY_QUEUE_H
#define CAPTURE_COPY_QUEUE_H

#include "capture/copy_plan.h"

typedef enum parcel_kind {
    PARCEL_MESSAGES, /* of COPY, each after its size as a uint32_t */
    PARCEL_FRAME,
    PARCEL_TALLY, /* of the rows in the frames since the last one */
} parcel_kind;

typedef struct parcel {
    parcel_kind kind;
    copy_form form; /* of messages */
    row_tally tally;
    span bytes;
} parcel;

typedef struct copy_queue copy_queue;

/* The pieces must outlast it. Each of the helpers counts as connecting. */
copy_queue *queue_create(const buffer *pieces, int helpers, copy_budget budget, cf_error *error);
void queue_free(copy_queue *q);

/* From then on no helper waits, or gets a piece. */
void queue_stop(copy_queue *q);
bool queue_is_stopped(const copy_queue *q);

/* For a helper, by its number. It ends with queue_leave, whose `cause` is NULL unless it has failed. */
bool queue_is_far_ahead(copy_queue *q, int helper);
const copy_piece *queue_take_piece(copy_queue *q, int helper); /* waits while it is that; NULL if none is left */
bool queue_put(copy_queue *q, int helper, const parcel *contents, cf_error *error); /* may wait, and give up */
void queue_end_piece(copy_queue *q, int helper, bool is_whole);
void queue_leave(copy_queue *q, int helper, const cf_error *cause);

typedef enum queue_answer {
    QUEUE_PARCEL, /* free() it */
    QUEUE_WAIT,   /* ask again */
    QUEUE_DONE,
    QUEUE_YOURS, /* the rest of the table is for the leader to copy */
} queue_answer;

/* For the leader, table after table, each with its version in the file. It waits for a moment at most. */
queue_answer queue_next(copy_queue *q, const cf_table *table, uint32_t version, parcel **next);
/* While it does other work. */
void queue_note_progress(copy_queue *q);
/* Ends the table's turn, and throws away what is left of it. */
void queue_pass(copy_queue *q, const cf_table *table);
/* How many helpers have failed. If that is more than `known`, `cause` says why the last did. */
int queue_failures(copy_queue *q, int known, cf_error *cause);

#endif
