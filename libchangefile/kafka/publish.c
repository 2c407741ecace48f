/* A round of messages ends between two transactions, and the consumer moves there once all of it is acknowledged. */
#include "kafka/publish.h"

#include "base/clock.h"
#include "codec/change.h"
#include "kafka/producer.h"
#include "kafka/topics.h"
#include "render/formats.h"
#include "stream/reader.h"

#include <changefile/consumer.h>

#include <stdio.h>
#include <xxhash.h>

enum { ROUND_MILLISECONDS = 250, POLL_MILLISECONDS = 5, LAST_WAIT_MILLISECONDS = 3000 };

typedef struct publisher {
    const publish_options *options;
    cf_reader *reader;
    cf_consumer *consumer;
    cf_printer *printer;
    producer producer;
    topics topics;
    buffer key;
    buffer other_key;
    buffer value;
    map stale; /* the OIDs of the tables that it has warned of */
    cf_progress progress;

    cf_position reached;   /* after the last whole transaction that was sent */
    cf_position round_end; /* of the last round */
    bool has_reached;      /* since that */
    bool has_round;        /* which is still to be confirmed */
    int64_t round_began_at;
} publisher;

static bool send_event(void *context, const debezium_event *event, cf_error *error)
{
    publisher *p = context;
    kafka_message message = {.topic = topics_find(&p->topics, event->change, error)};

    buffer_reset(&p->value);
    p->key.size = p->other_key.size = 0;
    debezium_append_event(p->printer, &p->value, event);
    debezium_append_key(p->printer, &p->key, event, event->after ? event->after : event->before);
    if (event->other_row) {
        debezium_append_key(p->printer, &p->other_key, event, event->other_row);
        message.header_name = event->op == 'd' ? "__debezium.newkey" : "__debezium.oldkey";
    }
    message.key = buffer_span(&p->key);
    message.value = buffer_span(&p->value);
    message.header = buffer_span(&p->other_key);
    p->progress.changes++;
    if (!message.topic || !printer_check(p->printer, error) || !buffer_check(&p->key, error) ||
        !buffer_check(&p->other_key, error) || !buffer_check(&p->value, error) ||
        !(event->op == 't' ? producer_send_to_all_partitions : producer_send)(&p->producer, &message, error))
        return false;
    if (event->op != 'd' || p->key.size == 0)
        return true;

    kafka_message tombstone = {message.topic, message.key, {0}, "id", span_of(p->printer->debezium.id.text)};

    return producer_send(&p->producer, &tombstone, error);
}

static bool warn_if_stale(publisher *p, const cf_change *change, cf_error *error)
{
    const char *why = cf_change_staleness(change);

    if (change_ends_staleness(change))
        map_remove(&p->stale, change->table->oid);
    if (!why || map_get(&p->stale, change->table->oid))
        return true;
    observer_log(&p->options->observer, "warning: the events of table %s are incomplete until its next snapshot: %s",
                 change->table->label, why);
    return map_put(&p->stale, change->table->oid, p, error);
}

static bool send_change(publisher *p, const cf_change *change, cf_error *error)
{
    if (!debezium_convert(p->printer, change, send_event, p, error))
        return false;
    if (change->op == CF_DROP) {
        phrases_forget(&p->printer->phrases, change->table);
        topics_forget(&p->topics, change->table);
    }
    return !change->table || warn_if_stale(p, change, error);
}

static bool confirm_round(publisher *p, cf_error *error)
{
    if (!p->has_round || !producer_has_last_round(&p->producer))
        return true;
    p->has_round = false;
    return cf_consumer_confirm(p->consumer, &p->round_end, error);
}

/* After a failure, the round may also have part of the next transaction, which does no harm. */
static void end_round(publisher *p)
{
    if (p->has_round || !p->has_reached)
        return;
    producer_next_round(&p->producer);
    p->round_end = p->reached;
    p->has_round = true;
    p->has_reached = false;
}

static bool between_transactions(publisher *p, bool is_idle, cf_error *error)
{
    const cf_observer *observer = &p->options->observer;
    int64_t now = clock_milliseconds();
    bool is_due = now - p->round_began_at >= ROUND_MILLISECONDS;

    p->reached = cf_consumer_reached(p->consumer);
    p->has_reached = true;
    if (!is_due)
        return !is_idle || producer_poll(&p->producer, 0, error);
    p->round_began_at = now;
    if (observer->progress && !is_idle)
        observer->progress(observer->context, &p->progress);
    if (!producer_poll(&p->producer, 0, error) || !confirm_round(p, error))
        return false;
    end_round(p);
    return true;
}

/* CF_MORE if it was stopped. */
static cf_step send_all(publisher *p, cf_error *error)
{
    const cf_change *change;

    for (;;) {
        cf_step step = cf_reader_next(p->reader, &change, error);

        if (step == CF_FAILED || (step == CF_MORE && !send_change(p, change, error)))
            return p->producer.was_stopped ? CF_MORE : CF_FAILED;
        if (step == CF_MORE && change->op != CF_COMMIT)
            continue;
        if (!between_transactions(p, step == CF_DONE, error))
            return CF_FAILED;
        if (step == CF_DONE && (step = p->options->follow ? cf_reader_wait(p->reader, error) : CF_DONE) != CF_MORE)
            return step;
        if (observer_stops(&p->options->observer))
            return CF_MORE;
    }
}

/* Once it is to stop, it waits only for as long as acknowledgements keep coming. */
static bool confirm_all(publisher *p, bool is_patient, cf_error *error)
{
    int64_t heard_at = clock_milliseconds();

    for (end_round(p); p->has_round; end_round(p)) {
        uint64_t before = p->producer.acknowledged;

        if (!producer_has_last_round(&p->producer) && !producer_poll(&p->producer, POLL_MILLISECONDS, error))
            return false;
        if (!confirm_round(p, error))
            return false;
        if (p->producer.acknowledged > before || (is_patient && !observer_stops(&p->options->observer)))
            heard_at = clock_milliseconds();
        if (clock_milliseconds() - heard_at > LAST_WAIT_MILLISECONDS)
            break;
    }
    return true;
}

static bool open_consumer(publisher *p, cf_error *error)
{
    enum { LONGEST_PREFIX = 57 };
    const publish_options *o = p->options;
    const char *prefix = o->topic_prefix ? o->topic_prefix : "";
    char name[64];

    if (strlen(prefix) <= LONGEST_PREFIX)
        snprintf(name, sizeof name, "kafka%s%s", *prefix ? "-" : "", prefix);
    else
        snprintf(name, sizeof name, "kafka-%.48s-%08x", prefix, (uint32_t)XXH3_64bits(prefix, strlen(prefix)));
    p->consumer = cf_consumer_open(p->reader, o->consumer ? o->consumer : name, &o->observer, error);
    return p->consumer != NULL;
}

static bool open_publisher(publisher *p, cf_error *error)
{
    const publish_options *o = p->options;
    cf_print_options printing = {.format = CF_FORMAT_DEBEZIUM, .server_name = o->topic_prefix};

    if (!topic_prefix_check(o->topic_prefix, error) || !producer_open(&p->producer, o->settings, o->brokers, error))
        return false;
    p->topics = (topics){.kafka = p->producer.kafka, .prefix = o->topic_prefix};
    return (p->printer = cf_printer_create(&printing, NULL, NULL, error)) && open_consumer(p, error) &&
           topics_claim_all(&p->topics, reader_sole_spool(p->reader), reader_selector(p->reader), error);
}

bool publish(cf_reader *reader, const publish_options *options, publish_result *result, cf_error *error)
{
    publisher p = {.options = options, .reader = reader, .producer.observer = &options->observer};
    cf_step step = open_publisher(&p, error) ? send_all(&p, error) : CF_FAILED;
    cf_error later;
    bool done = confirm_all(&p, step == CF_DONE, step == CF_FAILED ? &later : error) && step != CF_FAILED;

    *result = (publish_result){p.producer.acknowledged, step == CF_DONE && !p.has_round};
    topics_free(&p.topics);
    producer_close(&p.producer);
    cf_consumer_close(p.consumer);
    cf_printer_close(p.printer);
    map_free(&p.stale, NULL);
    buffer_free(&p.key);
    buffer_free(&p.other_key);
    buffer_free(&p.value);
    return done;
}
