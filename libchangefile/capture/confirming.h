/* What must hold before a position is confirmed to the source. */
#ifndef CAPTURE_CONFIRMING_H
#define CAPTURE_CONFIRMING_H

#include "capture/source.h"
#include "spool/writer.h"

typedef enum confirming {
    CONFIRM_AS_USUAL,
    CONFIRM_APART,    /* a confirmation would make capture a synchronous standby that nobody has named */
    CONFIRM_NOT_HERE, /* the timeline has changed, or the format must, which takes a new connection */
    CONFIRM_UNKNOWN,  /* the source could not be asked */
} confirming;

/* It begins as zeros, and lasts from one stream to the next. */
typedef struct slot_feedback {
    capture_source *source;
    session watch;     /* a second replication connection, by which a standby tells its timeline */
    bool was_unwanted; /* the setting made capture a synchronous standby, at the last look */
    confirming how;
    int64_t looked_at;
    spool_progress looked_at_progress;
    cf_lsn confirmed;
    int64_t owed_since; /* when the spool got ahead of a slot that can only be moved apart; or 0 */
} slot_feedback;

/* Whether synchronous_standby_names has the name of the replication session. */
bool confirming_is_awaited(source_server *server, bool *is_awaited, cf_error *error);

/* Sets the source's newest format, once its server is connected. */
bool confirming_limit_format(capture_source *source, cf_error *error);

void feedback_start(slot_feedback *c, capture_source *source, cf_lsn confirmed);
void feedback_end(slot_feedback *c);

/* The position to report as flushed, which is 0 if none may be, and always with `withheld`. */
bool feedback_choose(slot_feedback *c, spool_progress reached, bool withheld, cf_lsn *lsn, cf_error *error);
bool feedback_needs_new_connection(const slot_feedback *c, bool in_transaction);

/* After the stream: if the slot can only be moved apart, ends the replication connection and moves it. */
bool feedback_settle(slot_feedback *c, cf_lsn durable, cf_error *error);

#endif
