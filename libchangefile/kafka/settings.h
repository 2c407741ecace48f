/* librdkafka's settings: ours, and those in the user's file. */
#ifndef KAFKA_SETTINGS_H
#define KAFKA_SETTINGS_H

#include "base/buffer.h"

#include <librdkafka/rdkafka.h>

/* Either name may be NULL. `secrets` gets each word of a secret value, terminated. NULL on failure. */
rd_kafka_conf_t *settings_load(const char *path, const char *brokers, buffer *secrets, cf_error *error);

/* Overwrites those words in a text from librdkafka, which may quote a setting. */
void secrets_hide(const buffer *secrets, char *text);

#endif
