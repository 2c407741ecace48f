/* Counts by kind. */
#include "apply/unfollowed.h"

#include <stdio.h>

void unfollowed_note(unfollowed *u, const cf_object *object, const object_kind *kind, const cf_observer *observer)
{
    char line[80];

    if (kind == &object_kinds[KIND_TABLE]) {
        u->defaults++;
    } else if (kind) {
        u->counts[kind - object_kinds]++;
    } else if (snprintf(line, sizeof line, "\n%s\n", object->kind), !strstr(buffer_text(&u->named_kinds), line)) {
        buffer_string(&u->named_kinds, line);
        observer_log(observer, "warning: %s %s is not followed, nor is any other %s", object->kind, object->name,
                     object->kind);
    }
}

static void add_count(buffer *out, uint64_t count, const char *one, const char *several)
{
    if (count > 0)
        buffer_printf(out, "%s%llu %s", out->size ? ", " : "", (unsigned long long)count, count == 1 ? one : several);
}

void unfollowed_sum_up(unfollowed *u, char *text, size_t capacity)
{
    buffer sum = {0};

    for (int i = 0; i < KIND_COUNT; i++)
        add_count(&sum, u->counts[i], object_kinds[i].name, object_kinds[i].plural);
    add_count(&sum, u->defaults, "default or generated column", "defaults or generated columns");
    snprintf(text, capacity, "%s", buffer_text(&sum));
    buffer_free(&sum);
    buffer_free(&u->named_kinds);
}
