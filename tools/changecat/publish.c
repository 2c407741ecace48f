/* The publish command. A program of its own does the work, so that no other command needs librdkafka. */
#include "publish.h"

const command publish_command = {
    "publish",
    "--brokers LIST [OPTION]... DIR",
    "Send a spool's changes to Kafka, as Debezium's events.",
    true,
    {OPT_BROKERS, OPT_KAFKA_CONFIG, OPT_TOPIC_PREFIX, OPT_FOLLOW, OPT_PUBLISH_CONSUMER},
    "changecat publish --brokers localhost:9092 --follow spool/\n"
    "changecat publish --config kafka.conf --topic-prefix shop --table 'order*' spool/",
    run_publish,
};
