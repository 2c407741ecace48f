/* A name is PREFIX.schema.table, with "_" for each character that Kafka does not allow. */
#include "kafka/topics.h"

#include "codec/table.h"
#include "stream/selector.h"

#include <changefile/summary.h>

#include <stdlib.h>
#include <xxhash.h>

#define ALLOWED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* Kafka allows 249 characters, and a schema and a table may take 128. */
enum { LONGEST_PREFIX = 120 };

typedef struct topic_claim {
    const char *owner; /* in words */
    uint32_t oid;
} topic_claim;

typedef struct table_topic {
    const cf_table *table;
    rd_kafka_topic_t *topic;
} table_topic;

bool topic_prefix_check(const char *prefix, cf_error *error)
{
    return !prefix || (*prefix && !prefix[strspn(prefix, ALLOWED)] && strlen(prefix) <= LONGEST_PREFIX) ||
           fail(error, CF_ERROR_USAGE, "a topic prefix has up to %d ASCII letters, digits, \".\", \"_\" and \"-\"",
                LONGEST_PREFIX);
}

static void append_part(topics *t, const char *part, const char *encoding)
{
    span text = text_of_bytes(&t->text, span_of(part), encoding);

    buffer_string(&t->name, t->name.size ? "." : "");
    for (const char *at = text.data; at < text.data + text.size; at++)
        if ((*at & 0xC0) != 0x80)
            buffer_append(&t->name, strchr(ALLOWED, *at) ? at : "_", 1);
}

/* Kafka refuses two names that differ only in "." and "_". */
static uint64_t hash_name(const buffer *name)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < name->size; i++)
        hash = XXH3_64bits_withSeed(name->data[i] == '.' ? "_" : name->data + i, 1, hash);
    return hash;
}

/* Leaves the topic's name in `name`. A table that is renamed may keep its topic, and so may a new one of its name. */
static const topic_claim *claim(topics *t, const cf_source *source, const cf_table *table, cf_error *error)
{
    buffer owner = {0};

    t->name.size = 0;
    append_part(t, t->prefix ? t->prefix : source->database, source->encoding);
    append_part(t, table ? table->schema : "message", source->encoding);
    if (table)
        append_part(t, table->name, source->encoding);
    buffer_printf(&owner, table ? "table %s" : "%s", table ? table->label : "the messages");

    topic_claim *c = map_ensure(&t->claims, hash_name(&t->name), sizeof *c, error);
    bool done = c && buffer_check(&t->name, error) && buffer_check(&owner, error);
    bool is_others = done && c->owner && strcmp(c->owner, buffer_text(&owner)) != 0;
    uint32_t oid = table ? table->oid : 0;

    if (is_others && c->oid != oid) {
        fail(error, CF_ERROR_REFUSED, "the topics of %s and %s collide, as %s", c->owner, buffer_text(&owner),
             buffer_text(&t->name));
        with_detail(error, "A topic's name has only ASCII letters, digits and \"-\", and \".\" counts as \"_\".");
        with_hint(error, "Publish one of them under another prefix.");
        done = with_reason(error, CF_REASON_TABLE_IN_THE_WAY);
    } else if (done) {
        *c = (topic_claim){is_others || !c->owner ? arena_take_text(&t->memory, &owner) : c->owner, oid};
    }
    buffer_free(&owner);
    return done && (!t->memory.failed || fail_memory(error)) ? c : NULL;
}

/* If the spool cannot be summed up, the reader will say why when it gets there. */
bool topics_claim_all(topics *t, const char *directory, cf_selector *selector, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    cf_summary all = {0};
    bool done = reader != NULL;

    if (done && cf_reader_add_path(reader, directory, error))
        cf_summarize(reader, &all, error);
    for (const cf_table_counts *c = all.tables; done && c && c < all.tables + all.table_count; c++)
        if (c->rows + c->inserts + c->updates + c->deletes > 0 && selector_takes_name(selector, c->table))
            done = claim(t, &all.source, c->table, error) != NULL;
    cf_summary_clear(&all);
    cf_reader_close(reader);
    return done;
}

static void release_topic(table_topic *entry)
{
    if (entry->topic)
        rd_kafka_topic_destroy(entry->topic);
    entry->topic = NULL;
}

rd_kafka_topic_t *topics_find(topics *t, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    table_topic *entry = map_ensure(&t->by_oid, table ? table->oid : 0, sizeof *entry, error);

    if (!entry)
        return NULL;
    if (entry->topic && entry->table == table)
        return entry->topic;

    const topic_claim *c = claim(t, change->source, table, error);

    if (!c)
        return NULL;

    rd_kafka_topic_conf_t *conf = rd_kafka_default_topic_conf_dup(t->kafka);

    rd_kafka_topic_conf_set_opaque(conf, (void *)c->owner);

    rd_kafka_topic_t *topic = rd_kafka_topic_new(t->kafka, buffer_text(&t->name), conf);

    if (!topic)
        error_set(error, CF_ERROR_USAGE, "librdkafka cannot use topic %s with these settings: %s",
                  buffer_text(&t->name), rd_kafka_err2str(rd_kafka_last_error()));
    release_topic(entry);
    table_assign(&entry->table, table);
    return entry->topic = topic;
}

static void free_entry(void *entry)
{
    release_topic(entry);
    cf_table_release(((table_topic *)entry)->table);
    free(entry);
}

void topics_forget(topics *t, const cf_table *table)
{
    table_topic *entry = map_remove(&t->by_oid, table->oid);

    if (entry)
        free_entry(entry);
}

void topics_free(topics *t)
{
    map_free(&t->by_oid, free_entry);
    map_free(&t->claims, free);
    buffer_free(&t->name);
    text_clear(&t->text);
    arena_free(&t->memory);
}
