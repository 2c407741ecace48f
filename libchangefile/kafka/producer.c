/* All callbacks run inside producer_poll. A message that fails stays awaited, so its round never ends. */
#include "kafka/producer.h"

#include "base/clock.h"

#include <stdio.h>

enum {
    MOST_AWAITED_BYTES = 48 * 1024 * 1024,
    POLL_MILLISECONDS = 100,
    COMPLAINT_MILLISECONDS = 30000,
    METADATA_MILLISECONDS = 1000,
    NEW_TOPIC_MILLISECONDS = 30000,
    POLL_EVERY = 1024,
};

typedef struct kafka_text {
    char text[1024];
} kafka_text;

static kafka_text without_secrets(const producer *p, const char *text)
{
    kafka_text safe;

    snprintf(safe.text, sizeof safe.text, "%s", text);
    secrets_hide(&p->secrets, safe.text);
    return safe;
}

static bool fail_topic(const rd_kafka_topic_t *topic, rd_kafka_resp_err_t cause, size_t size, cf_error *error)
{
    const char *name = rd_kafka_topic_name(topic);
    const char *what = rd_kafka_topic_opaque(topic);

    if (cause == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || cause == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
        fail(error, CF_ERROR_REFUSED, "an event of %s is too large for topic %s", what, name);
        if (size > 0)
            with_detail(error, "It has %zu bytes.", size);
        with_hint(error, size ? "Raise message.max.bytes in the settings, and the topic's max.message.bytes."
                              : "Raise the topic's max.message.bytes, or lower batch.size in the settings to it.");
        return with_reason(error, CF_REASON_TABLE_IN_THE_WAY);
    }
    fail(error, CF_ERROR_REFUSED, "topic %s did not take an event of %s: %s", name, what, rd_kafka_err2str(cause));
    if (cause == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || cause == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC)
        return with_hint(error, "Create the topic, or let the brokers do so with auto.create.topics.enable.");
    if (cause == RD_KAFKA_RESP_ERR_INVALID_RECORD || cause == RD_KAFKA_RESP_ERR_INVALID_MSG)
        return with_hint(error, "A truncate, a drop and a table with no key need a topic with cleanup.policy=delete.");
    return false;
}

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    producer *p = context;
    bool is_only_purged =
        message->err == RD_KAFKA_RESP_ERR__PURGE_QUEUE || message->err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;

    (void)kafka;
    p->awaited_bytes -= message->len + message->key_len;
    if (message->err) {
        /* This says more than the fatal error that it causes. */
        if (!is_only_purged && p->failure.code != CF_ERROR_REFUSED)
            fail_topic(message->rkt, message->err, 0, &p->failure);
        return;
    }
    --*(uint64_t *)message->_private;
    p->acknowledged++;
    if (p->complained_at)
        observer_log(p->observer, "the brokers take events again");
    p->complained_at = 0;
}

static void on_error(rd_kafka_t *kafka, int code, const char *reason, void *context)
{
    producer *p = context;
    int64_t now = clock_milliseconds();

    (void)kafka;
    if (code == RD_KAFKA_RESP_ERR__FATAL || code == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
        if (!p->failure.code)
            error_set(&p->failure, code == RD_KAFKA_RESP_ERR__FATAL ? CF_ERROR_TEMPORARY : CF_ERROR_REFUSED,
                      "could not publish: %s", without_secrets(p, reason).text);
    } else if (!p->complained_at || now - p->complained_at >= COMPLAINT_MILLISECONDS) {
        observer_log(p->observer, "waiting for the brokers: %s", without_secrets(p, reason).text);
        p->complained_at = now;
    }
}

/* Failures come to on_error too, and a warning about a setting of ours is of no use. */
static void on_log(const rd_kafka_t *kafka, int level, const char *facility, const char *line)
{
    enum { WARNING = 4, DEBUG = 7 };
    const producer *p = rd_kafka_opaque(kafka);

    if (level == DEBUG || (level == WARNING && strcmp(facility, "FAIL") != 0 && !strstr(line, "enable.gapless")))
        observer_log(p->observer, "librdkafka: %s", without_secrets(p, line).text);
}

bool producer_open(producer *p, const char *settings, const char *brokers, cf_error *error)
{
    rd_kafka_conf_t *conf = settings_load(settings, brokers, &p->secrets, error);
    kafka_text cause;

    if (!conf)
        return false;
    rd_kafka_conf_set_opaque(conf, p);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_log_cb(conf, on_log);
    if (!(p->kafka = rd_kafka_new(RD_KAFKA_PRODUCER, conf, cause.text, sizeof cause.text))) {
        rd_kafka_conf_destroy(conf);
        return fail(error, CF_ERROR_USAGE, "librdkafka cannot start with these settings: %s",
                    without_secrets(p, cause.text).text);
    }
    rd_kafka_set_log_queue(p->kafka, NULL);
    return true;
}

void producer_close(producer *p)
{
    if (p->kafka) {
        rd_kafka_purge(p->kafka, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_destroy(p->kafka);
    }
    buffer_free(&p->secrets);
}

bool producer_poll(producer *p, int milliseconds, cf_error *error)
{
    rd_kafka_poll(p->kafka, milliseconds);
    if (p->failure.code == CF_ERROR_TEMPORARY)
        rd_kafka_flush(p->kafka, POLL_MILLISECONDS);
    if (p->failure.code)
        *error = p->failure;
    return !p->failure.code;
}

static bool wait_a_while(producer *p, cf_error *error)
{
    uint64_t before = p->acknowledged;

    if (!producer_poll(p, POLL_MILLISECONDS, error))
        return false;
    p->was_stopped = p->acknowledged == before && observer_stops(p->observer);
    return !p->was_stopped || fail(error, CF_ERROR_TEMPORARY, "stopped while waiting for the brokers");
}

static rd_kafka_resp_err_t produce(producer *p, const kafka_message *m, int32_t partition)
{
    const char *key = m->key.size ? m->key.data : NULL;
    void *value = m->value.size ? (void *)m->value.data : NULL;
    void *count = &p->awaited[p->round];

    if (m->header_name)
        return rd_kafka_producev(p->kafka, RD_KAFKA_V_RKT(m->topic), RD_KAFKA_V_PARTITION(partition),
                                 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key, m->key.size),
                                 RD_KAFKA_V_VALUE(value, m->value.size), RD_KAFKA_V_OPAQUE(count),
                                 RD_KAFKA_V_HEADER(m->header_name, m->header.data, (ssize_t)m->header.size),
                                 RD_KAFKA_V_END);
    return rd_kafka_produce(m->topic, partition, RD_KAFKA_MSG_F_COPY, value, m->value.size, key, m->key.size, count) ==
                   0
               ? RD_KAFKA_RESP_ERR_NO_ERROR
               : rd_kafka_last_error();
}

static bool send_to(producer *p, const kafka_message *m, int32_t partition, cf_error *error)
{
    size_t size = m->key.size + m->value.size;
    rd_kafka_resp_err_t cause = RD_KAFKA_RESP_ERR__QUEUE_FULL;

    while (p->awaited_bytes > MOST_AWAITED_BYTES ||
           ((cause = produce(p, m, partition)) == RD_KAFKA_RESP_ERR__QUEUE_FULL && p->awaited_bytes > 0))
        if (!wait_a_while(p, error))
            return false;
    if (cause)
        return producer_poll(p, cause == RD_KAFKA_RESP_ERR__FATAL ? POLL_MILLISECONDS : 0, error) &&
               fail_topic(m->topic, cause, size, error);
    p->awaited_bytes += size;
    return ++p->awaited[p->round] % POLL_EVERY != 0 || producer_poll(p, 0, error);
}

bool producer_send(producer *p, const kafka_message *message, cf_error *error)
{
    return send_to(p, message, RD_KAFKA_PARTITION_UA, error);
}

/* Asking may create the topic, which then takes a moment to show. */
static bool count_partitions(producer *p, rd_kafka_topic_t *topic, int *count, cf_error *error)
{
    for (int64_t unknown_since = 0;;) {
        const rd_kafka_metadata_t *metadata;
        rd_kafka_resp_err_t cause = rd_kafka_metadata(p->kafka, false, topic, &metadata, METADATA_MILLISECONDS);

        *count = 0;
        if (!cause) {
            cause = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
            *count = cause ? 0 : metadata->topics->partition_cnt;
            unknown_since = unknown_since ? unknown_since : clock_milliseconds();
            rd_kafka_metadata_destroy(metadata);
        } else {
            unknown_since = 0;
        }
        if (*count > 0)
            return true;
        if (unknown_since && clock_milliseconds() - unknown_since > NEW_TOPIC_MILLISECONDS)
            return fail_topic(topic, cause, 0, error);
        if (!wait_a_while(p, error))
            return false;
    }
}

bool producer_send_to_all_partitions(producer *p, const kafka_message *message, cf_error *error)
{
    int count;
    bool done = count_partitions(p, message->topic, &count, error);

    for (int32_t partition = 0; done && partition < count; partition++)
        done = send_to(p, message, partition, error);
    return done;
}
