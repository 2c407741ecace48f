/* Sends a spool's changes to Kafka. It is no part of libchangefile, so that only changecat-publish links librdkafka. */
#ifndef KAFKA_PUBLISH_H
#define KAFKA_PUBLISH_H

#include <changefile/reader.h>

typedef struct publish_options {
    const char *brokers;      /* may be NULL if the settings have them */
    const char *settings;     /* the path of a file with librdkafka's, or NULL */
    const char *topic_prefix; /* NULL for the database's name */
    const char *consumer;     /* NULL for "kafka", with the prefix after it if one is given */
    bool follow;
    cf_observer observer;
} publish_options;

typedef struct publish_result {
    uint64_t messages; /* that the brokers have acknowledged */
    bool is_complete;  /* false if it was stopped first */
} publish_result;

/* The reader's only input must be a spool. */
bool publish(cf_reader *reader, const publish_options *options, publish_result *result, cf_error *error);

#endif
