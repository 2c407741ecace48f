/* Messages that wait their turn, in bounded memory. */
#ifndef CAPTURE_MESSAGE_QUEUE_H
#define CAPTURE_MESSAGE_QUEUE_H

#include "base/buffer.h"

/* Zeros are an empty one. The oldest messages are in `head`, the newest in `tail`, and the rest in a file. */
typedef struct message_queue {
    buffer head;
    size_t head_at;
    buffer tail;
    bool has_file;
    int fd;
    uint64_t read_at;
    uint64_t write_at;
} message_queue;

bool message_queue_push(message_queue *q, span message, cf_error *error);
/* Gives up its memory, for one that has not been popped. */
bool message_queue_rest(message_queue *q, cf_error *error);
/* There must be one. It lives until the next call of this. */
bool message_queue_pop(message_queue *q, span *message, cf_error *error);
void message_queue_free(message_queue *q);

#endif
