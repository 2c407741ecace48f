/* Shows and judges each consumer's position and lag. */
#include "status_consumers.h"

#include "options.h"
#include "terminal.h"

#include <math.h>

static void append(void *context, const cf_consumer_status *status)
{
    consumer_list *list = context;
    listed_consumer *added = lasting_memory(1, sizeof *added);

    added->status = *status;
    *(list->last ? &list->last->next : &list->first) = added;
    list->last = added;
}

bool consumers_find(consumer_list *list, const char *directory, cf_error *error)
{
    return cf_spool_list_consumers(directory, append, list, error);
}

static void add_consumer(cf_json *json, const cf_consumer_status *c)
{
    bool has_position = c->position.lsn > 0;

    cf_json_open(json, NULL, '{');
    cf_json_string(json, "name", c->name, "UTF8");
    cf_json_bool(json, "running", c->running);
    cf_json_bool(json, "has_position", has_position);
    cf_json_unsigned(json, "epoch", c->position.epoch);
    cf_json_string(json, "position", cf_lsn_label(c->position.lsn).text, "UTF8");
    cf_json_unsigned(json, "xid", c->position.xid);
    cf_json_double(json, "lag_bytes", c->problem.code ? NAN : (double)c->lag_bytes, 0);
    cf_json_double(json, "lag_seconds", c->problem.code ? NAN : c->lag_seconds, 3);
    cf_json_string(json, "problem", c->problem.code ? c->problem.message : NULL, "UTF8");
    cf_json_close(json, '}');
}

void consumers_add_json(const consumer_list *list, cf_json *json)
{
    cf_json_open(json, "consumers", '[');
    for (const listed_consumer *each = list->first; each; each = each->next)
        add_consumer(json, &each->status);
    cf_json_close(json, ']');
}

static void print_consumer(const cf_consumer_status *c)
{
    printf("consumer  %s, ", c->name);
    if (c->position.lsn > 0)
        printf("at %s", cf_position_label(c->position.epoch, c->position.lsn).text);
    else
        fputs("no position", stdout);
    printf(", %s", c->running ? "running" : "not running");
    if (c->problem.code)
        printf("\nproblem   %s\n", c->problem.message);
    else
        printf(", lag %s, %s\n", size_label(c->lag_bytes).text, duration_label(c->lag_seconds).text);
}

void consumers_print(const consumer_list *list)
{
    for (const listed_consumer *each = list->first; each; each = each->next)
        print_consumer(&each->status);
}

const char *consumers_find_late(const consumer_list *list, uint64_t most_bytes, double most_seconds)
{
    for (const listed_consumer *each = list->first; each; each = each->next)
        if (each->status.lag_bytes > most_bytes || each->status.lag_seconds > most_seconds)
            return each->status.name;
    return NULL;
}

bool consumers_judge(const consumer_list *list)
{
    bool healthy = true;

    for (const listed_consumer *each = list->first; each; each = each->next) {
        if (each->status.problem.code)
            report(&each->status.problem);
        healthy = healthy && !each->status.problem.code;
    }
    return healthy;
}
