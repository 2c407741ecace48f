/* info --transactions. */
#include "info.h"

#include <stdlib.h>

enum order { BY_LSN, BY_SIZE, BY_CHANGES };

/* Sorted, only the largest are kept, so that memory does not grow with the input. */
enum { DEFAULT_SORTED_LIMIT = 100000 };

typedef struct listed {
    uint64_t weight;
    uint64_t serial;
    char *line;
} listed;

typedef struct ranking {
    listed *lines;
    size_t count;
    size_t limit;
    uint64_t least_weight; /* that can still get in */
    bool overflowed;
} ranking;

static uint64_t summary_bytes(const cf_summary *summary)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < summary->table_count; i++)
        bytes += summary->tables[i].bytes;
    return bytes;
}

static void add_texts(cf_json *json, const char *key, const char *const *texts, int count, const char *encoding)
{
    cf_json_open(json, key, '[');
    for (int i = 0; i < count; i++)
        cf_json_string(json, NULL, texts[i], encoding);
    cf_json_close(json, ']');
}

static void add_actor(cf_json *json, const cf_actor *actor, const char *encoding)
{
    cf_json_string(json, "role", actor->role, encoding);
    add_texts(json, "acting_as", actor->acting_as, actor->acting_as_count, encoding);
    cf_json_string(json, "application", actor->application, encoding);
    cf_json_string(json, "client", actor->client, encoding);
    add_texts(json, "statements", actor->statements, actor->statement_count, encoding);
}

static void print_json(const cf_summary *s, const cf_change *commit, FILE *out)
{
    cf_json *json = begin_json_line();

    cf_json_unsigned(json, "xid", s->last.xid);
    cf_json_string(json, "time", cf_time_label(s->last.time).text, "UTF8");
    add_count(json, "epoch", s->last_epoch);
    cf_json_string(json, "commit_lsn", cf_lsn_label(s->last.commit_lsn).text, "UTF8");
    cf_json_string(json, "end_lsn", cf_lsn_label(s->last.end_lsn).text, "UTF8");
    cf_json_bool(json, "snapshot", s->snapshot);
    if (s->last.flags & CF_RESNAPSHOT)
        cf_json_bool(json, "resnapshot", true);
    cf_json_unsigned(json, "messages", s->messages);
    cf_json_unsigned(json, "changes", summary_changes(s));
    cf_json_unsigned(json, "bytes", summary_bytes(s));
    cf_json_unsigned(json, "objects", s->objects);
    if (commit->transaction->actor)
        add_actor(json, commit->transaction->actor, commit->source->encoding);
    add_table_counts(json, s);
    end_json_line(json, out);
}

static void print_labelled(const char *label, const char *text, const char *encoding, FILE *out)
{
    if (text)
        fprintf(out, "%s%s", label, safe_text(text, encoding));
}

static void print_actor(const cf_actor *actor, const char *encoding, FILE *out)
{
    print_labelled("  role ", actor->role, encoding, out);
    for (int i = 0; i < actor->acting_as_count; i++)
        print_labelled(i ? ", " : " as ", actor->acting_as[i], encoding, out);
    print_labelled("  application ", actor->application, encoding, out);
    print_labelled("  client ", actor->client, encoding, out);
    for (int i = 0; i < actor->statement_count; i++)
        print_labelled("\n    statement ", actor->statements[i], encoding, out);
}

static void print_text(const cf_summary *s, const cf_change *commit, FILE *out)
{
    const cf_transaction *t = &s->last;
    const char *separator = "  ";

    fprintf(out, "%-29s %10u %-12s %9llu %11s%s", t->time ? cf_time_label(t->time).text : "", t->xid,
            cf_position_label(s->last_epoch, t->end_lsn).text, (unsigned long long)summary_changes(s),
            size_label(summary_bytes(s)).text,
            s->gaps          ? "  gap"
            : s->reseeds     ? "  reseed"
            : s->snapshot    ? "  snapshot"
            : s->resnapshots ? "  resnapshot"
                             : "");
    for (size_t i = 0; i < s->table_count; i++, separator = "; ")
        fprintf(out, "%s%s: %s", separator, s->tables[i].table->label, counts_text(&s->tables[i]));
    if (s->objects > 0) {
        fprintf(out, "%s%llu object%s", separator, (unsigned long long)s->objects, plural(s->objects));
        separator = "; ";
    }
    if (s->messages > 0)
        fprintf(out, "%s%llu message%s", separator, (unsigned long long)s->messages, plural(s->messages));
    if (commit->transaction->actor)
        print_actor(commit->transaction->actor, commit->source->encoding, out);
    fputc('\n', out);
}

static int compare_listed(const void *a, const void *b)
{
    const listed *x = a;
    const listed *y = b;

    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : (x->serial > y->serial) - (x->serial < y->serial);
}

static void keep_largest(ranking *r)
{
    qsort(r->lines, r->count, sizeof *r->lines, compare_listed);
    for (; r->count > r->limit; r->overflowed = true)
        free(r->lines[--r->count].line);
    r->least_weight = r->overflowed ? r->lines[r->count - 1].weight + 1 : 0;
}

static void rank(ranking *r, const cf_summary *summary, const cf_change *commit, enum order order, bool json,
                 uint64_t serial)
{
    listed entry = {order == BY_SIZE ? summary_bytes(summary) : summary_changes(summary), serial, NULL};
    size_t size;

    if (entry.weight < r->least_weight)
        return;

    FILE *out = open_memstream(&entry.line, &size);
    if (!out)
        out_of_memory();
    (json ? print_json : print_text)(summary, commit, out);
    if (fclose(out) != 0)
        out_of_memory();
    r->lines[r->count++] = entry;
    if (r->count == 2 * r->limit)
        keep_largest(r);
}

static void print_ranking(ranking *r, const arguments *args)
{
    keep_largest(r);
    for (size_t i = 0; i < r->count; i++) {
        fputs(r->lines[i].line, stdout);
        free(r->lines[i].line);
    }
    if (r->overflowed && !has_option(args, OPT_LIMIT))
        say("these are the largest %zu; --limit shows more", r->limit);
}

bool list_transactions(inputs *in, bool json)
{
    enum order order = (enum order)option_choice(in->args, OPT_SORT);
    uint64_t limit = option_count(in->args, OPT_LIMIT);
    ranking sorted = {.limit = !limit ? DEFAULT_SORTED_LIMIT : limit < UINT32_MAX ? limit : UINT32_MAX};
    cf_summary summary = {0};
    const cf_change *change;
    cf_step step;

    cf_reader_want_objects(in->reader);
    sorted.lines = lasting_memory(order == BY_LSN ? 0 : 2 * sorted.limit, sizeof(listed));
    if (!json)
        printf("%-29s %10s %-12s %9s %11s  %s\n", "time", "xid", "end LSN", "changes", "data", "tables");
    for (uint64_t count = 0; (step = cf_reader_next(in->reader, &change, &in->error)) == CF_MORE;) {
        if (change->transaction->flags & CF_SAMPLE)
            continue;
        if (!cf_summary_add(&summary, change, &in->error)) {
            step = CF_FAILED;
            break;
        }
        if (change->op != CF_COMMIT)
            continue;
        if (order == BY_LSN)
            (json ? print_json : print_text)(&summary, change, stdout);
        else
            rank(&sorted, &summary, change, order, json, count);
        cf_summary_clear(&summary);
        if (++count == limit && order == BY_LSN)
            break;
    }
    cf_summary_clear(&summary);
    print_ranking(&sorted, in->args);
    return step != CF_FAILED;
}
