/* An idempotent producer that waits for the brokers however long it takes, in bounded memory. */
#ifndef KAFKA_PRODUCER_H
#define KAFKA_PRODUCER_H

#include "kafka/settings.h"

/* Zeros, with the observer set. It must not move. */
typedef struct producer {
    const cf_observer *observer;
    rd_kafka_t *kafka;
    buffer secrets;

    /* Messages are counted in two rounds, so that one can be waited for while the next is sent. */
    uint64_t awaited[2];
    int round;
    size_t awaited_bytes;
    uint64_t acknowledged;

    int64_t complained_at; /* 0 while the brokers answer */
    cf_error failure;      /* the first */
    bool was_stopped;      /* a call has failed only because the observer said to stop while it waited */
} producer;

typedef struct kafka_message {
    rd_kafka_topic_t *topic;
    span key;                /* with no bytes, it is null */
    span value;              /* likewise */
    const char *header_name; /* may be NULL */
    span header;
} kafka_message;

bool producer_open(producer *p, const char *settings, const char *brokers, cf_error *error);
/* The topics must be destroyed first. What is not acknowledged is given up. */
void producer_close(producer *p);

bool producer_send(producer *p, const kafka_message *message, cf_error *error);
bool producer_send_to_all_partitions(producer *p, const kafka_message *message, cf_error *error);

/* Takes the acknowledgements that have come, or that come within so long. */
bool producer_poll(producer *p, int milliseconds, cf_error *error);

static inline bool producer_has_last_round(const producer *p)
{
    return p->awaited[!p->round] == 0;
}

/* Only when it has the last. */
static inline void producer_next_round(producer *p)
{
    p->round = !p->round;
}

#endif
