/* The file has a NAME=VALUE on each line, as kcat's does. No message repeats a value. */
#include "kafka/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define TOPIC_PREFIX "topic."
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* The position's promise rests on those that are fixed. */
static const struct setting {
    const char *name;
    const char *value;
    bool is_fixed;
} ours[] = {
    {"enable.idempotence", "true", true},
    {"enable.gapless.guarantee", "true", true},
    {"delivery.report.only.error", "false", true},
    {"message.timeout.ms", "0", true},
    {"delivery.timeout.ms", "0", true},
    {"log.queue", "true", true},
    {"transactional.id", NULL, true},
    {"test.mock.num.brokers", NULL, true},
    {"partitioner", "murmur2", false}, /* Java's, but that messages with no key keep their order */
    {"compression.type", "lz4", false},
    {"client.id", "changecat", false},
};

static char *trim(char *text)
{
    size_t size = strlen(text += strspn(text, BLANKS));

    while (size > 0 && strchr(BLANKS, text[size - 1]))
        text[--size] = '\0';
    return text;
}

static void note_secret(const char *name, char *value, buffer *secrets)
{
    enum { SHORTEST_WORD = 4 };
    static const char *const marks[] = {"password", "secret", ".pem", "oauthbearer.config", "passphrase"};

    for (size_t i = 0; i < LENGTH(marks); i++)
        for (char *word; strstr(name, marks[i]) && (word = strsep(&value, BLANKS "=,"));)
            if (strlen(word) >= SHORTEST_WORD)
                buffer_append(secrets, word, strlen(word) + 1);
}

/* One word may be part of another, and a long one may have been cut short. */
void secrets_hide(const buffer *secrets, char *text)
{
    enum { TELLING_START = 8 };

    for (const char *hidden_until = text; *text; text++) {
        for (size_t at = 0; at < secrets->size; at += strlen(secrets->data + at) + 1) {
            const char *word = secrets->data + at;
            size_t same = 0;

            while (word[same] && word[same] == text[same])
                same++;
            if ((!word[same] || same >= TELLING_START) && text + same > hidden_until)
                hidden_until = text + same;
        }
        if (text < hidden_until)
            *text = '*';
    }
}

static bool take_line(rd_kafka_conf_t *conf, char *line, buffer *secrets, cf_error *error)
{
    char *value = line;
    char *name = trim(strsep(&value, "="));
    char cause[512];

    if (*name == '#' || (!*name && !value))
        return true;
    if (!value || !*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-")])
        return fail(error, CF_ERROR_USAGE, "it is not NAME=VALUE, with the name in lower case");
    value = trim(value);

    /* librdkafka also takes a topic's setting with this before its name. */
    const char *bare = name + (strncmp(name, TOPIC_PREFIX, strlen(TOPIC_PREFIX)) == 0 ? strlen(TOPIC_PREFIX) : 0);

    for (const struct setting *s = ours; s < ours + LENGTH(ours); s++)
        if (s->is_fixed && strcmp(bare, s->name) == 0 && (!s->value || strcasecmp(value, s->value) != 0))
            return fail(error, CF_ERROR_USAGE, "%s cannot be changed, since events could then be lost", name);
    if (strcmp(bare, "partitioner") == 0 && strstr(value, "random"))
        return fail(error, CF_ERROR_USAGE, "a random partitioner would put events out of order");

    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, cause, sizeof cause);

    note_secret(name, value, secrets);
    if (result == RD_KAFKA_CONF_OK)
        return buffer_check(secrets, error);
    if (strcmp(name, "sasl.jaas.config") == 0 || strstr(name, "truststore")) {
        fail(error, CF_ERROR_USAGE, "%s is a setting of Java's client", name);
        return with_hint(error, "librdkafka has sasl.username, sasl.password and ssl.ca.location.");
    }
    if (result == RD_KAFKA_CONF_INVALID)
        return fail(error, CF_ERROR_USAGE, "librdkafka does not take this value for %s", name);

    /* The name may be the rest of a password that an editor has wrapped. */
    return fail(error, CF_ERROR_USAGE, "librdkafka has no setting of this name");
}

static bool read_file(rd_kafka_conf_t *conf, const char *path, buffer *secrets, cf_error *error)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool done = true;
    ssize_t size;

    for (int number = 1; file && done && (size = getline(&line, &capacity, file)) >= 0; number++) {
        size_t mark = strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;

        if (strlen(line) < (size_t)size)
            done = fail(error, CF_ERROR_USAGE, "it is not UTF-8; save the file so");
        else if (strchr(trim(line), '\r'))
            done = fail(error, CF_ERROR_USAGE, "it has a lone carriage return; save the file with LF or CRLF");
        else
            done = take_line(conf, line + mark, secrets, error);
        done = done || with_prefix(error, "line %d of \"%s\": ", number, path);
    }
    done = done && ((file && !ferror(file)) || fail_errno(error, "could not read \"%s\"", path));
    if (file)
        fclose(file);
    free(line);
    return done;
}

static bool set(rd_kafka_conf_t *conf, const char *name, const char *value, cf_error *error)
{
    char cause[512];

    return !value || rd_kafka_conf_set(conf, name, value, cause, sizeof cause) == RD_KAFKA_CONF_OK ||
           fail(error, CF_ERROR_REFUSED, "librdkafka refuses a setting: %s", cause);
}

static bool check_brokers(const rd_kafka_conf_t *conf, cf_error *error)
{
    size_t size = 0;

    return (rd_kafka_conf_get(conf, "bootstrap.servers", NULL, &size) == RD_KAFKA_CONF_OK && size > 1) ||
           fail(error, CF_ERROR_USAGE, "no broker is named, and the settings have no bootstrap.servers");
}

rd_kafka_conf_t *settings_load(const char *path, const char *brokers, buffer *secrets, cf_error *error)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool done = true;

    for (size_t i = 0; done && i < LENGTH(ours); i++)
        done = set(conf, ours[i].name, ours[i].value, error);
    if (done && (!path || read_file(conf, path, secrets, error)) && set(conf, "bootstrap.servers", brokers, error) &&
        check_brokers(conf, error))
        return conf;
    rd_kafka_conf_destroy(conf);
    return NULL;
}
