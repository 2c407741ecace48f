/* The consumers' part of the status command. */
#ifndef CHANGECAT_STATUS_CONSUMERS_H
#define CHANGECAT_STATUS_CONSUMERS_H

#include <changefile.h>

typedef struct listed_consumer {
    cf_consumer_status status;
    struct listed_consumer *next;
} listed_consumer;

/* Start it with zeros. */
typedef struct consumer_list {
    listed_consumer *first;
    listed_consumer *last;
} consumer_list;

bool consumers_find(consumer_list *list, const char *directory, cf_error *error);
void consumers_add_json(const consumer_list *list, cf_json *json);
void consumers_print(const consumer_list *list);

/* The name of the first whose lag is above either limit, or NULL. */
const char *consumers_find_late(const consumer_list *list, uint64_t most_bytes, double most_seconds);

/* Reports each one's problem. False if there is any. */
bool consumers_judge(const consumer_list *list);

#endif
