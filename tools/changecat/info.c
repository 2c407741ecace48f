/* The info command: its summary and its list of frames. */
#include "info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void add_table_counts(cf_json *json, const cf_summary *summary)
{
    cf_json_open(json, "tables", '[');
    for (const cf_table_counts *t = summary->tables; t && t < summary->tables + summary->table_count; t++) {
        cf_json_open(json, NULL, '{');
        cf_json_string(json, "schema", t->table->schema, t->table->encoding);
        cf_json_string(json, "table", t->table->name, t->table->encoding);
        cf_json_unsigned(json, "inserts", t->inserts);
        cf_json_unsigned(json, "updates", t->updates);
        cf_json_unsigned(json, "deletes", t->deletes);
        cf_json_unsigned(json, "rows", t->rows);
        cf_json_unsigned(json, "truncates", t->truncates);
        cf_json_unsigned(json, "bytes", t->bytes);
        if (t->stale)
            cf_json_bool(json, "stale", true);
        cf_json_close(json, '}');
    }
    cf_json_close(json, ']');
}

void add_count(cf_json *json, const char *key, uint64_t count)
{
    if (count > 0)
        cf_json_unsigned(json, key, count);
}

/* A reseed's commit_lsn is of the epoch before. */
static cf_lsn beginning_of(const cf_summary *s)
{
    return s->snapshot ? s->first.end_lsn : s->first.commit_lsn;
}

static const char *plugin_of(const cf_source *source)
{
    return source->from_pgoutput ? "pgoutput" : "pgrepack_fmt";
}

static void add_source(cf_json *json, const cf_source *source)
{
    cf_label identifier;

    /* As a string, since many readers of JSON would round it. */
    snprintf(identifier.text, sizeof identifier.text, "%llu", (unsigned long long)source->system_identifier);
    cf_json_string(json, "system_identifier", identifier.text, "UTF8");
    cf_json_unsigned(json, "timeline", source->timeline);
    cf_json_string(json, "database", source->database, source->encoding);
    cf_json_string(json, "encoding", source->encoding, "UTF8");
    cf_json_unsigned(json, "server_version", source->server_version);
    cf_json_string(json, "plugin", plugin_of(source), "UTF8");
    cf_json_bool(json, "patch", source->patch);
    cf_json_string(json, "selection", source->selection, "");
}

static void print_json(const cf_summary *s, cf_reader_counts counts)
{
    cf_json *json = begin_json_line();

    cf_json_unsigned(json, "files", counts.files);
    cf_json_unsigned(json, "bytes", counts.bytes);
    cf_json_unsigned(json, "transactions", s->transactions);
    cf_json_unsigned(json, "messages", s->messages);
    cf_json_unsigned(json, "gaps", s->gaps);
    cf_json_bool(json, "snapshot", s->snapshot);
    add_count(json, "resnapshots", s->resnapshots);
    add_count(json, "reseeds", s->reseeds);
    if (s->transactions > 0) {
        cf_json_unsigned(json, "format", (uint64_t)s->source.format);
        cf_json_unsigned(json, "objects", s->objects);
        add_source(json, &s->source);
        if (strcmp(s->last_selection, s->source.selection) != 0)
            cf_json_string(json, "end_selection", s->last_selection, "");
        add_count(json, "start_epoch", s->source.epoch);
        add_count(json, "end_epoch", s->last_epoch);
        cf_json_string(json, "start_lsn", cf_lsn_label(beginning_of(s)).text, "UTF8");
        cf_json_string(json, "end_lsn", cf_lsn_label(s->last.end_lsn).text, "UTF8");
        cf_json_string(json, "start_time", cf_time_label(s->earliest_time).text, "UTF8");
        cf_json_string(json, "end_time", cf_time_label(s->latest_time).text, "UTF8");
    }
    add_table_counts(json, s);
    end_json_line(json, stdout);
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp(((const cf_table_counts *)a)->table->label, ((const cf_table_counts *)b)->table->label);
}

static void print_tables(const cf_summary *s)
{
    cf_table_counts *tables =
        memcpy(lasting_memory(s->table_count, sizeof *tables), s->tables, s->table_count * sizeof *tables);
    int width = (int)strlen("table");

    qsort(tables, s->table_count, sizeof *tables, compare_labels);
    for (size_t i = 0; i < s->table_count; i++)
        width = (int)strlen(tables[i].table->label) > width ? (int)strlen(tables[i].table->label) : width;
    printf("\n%-*s %11s %11s %11s %11s %9s %11s\n", width, "table", "inserts", "updates", "deletes", "rows",
           "truncates", "data");
    for (const cf_table_counts *t = tables; t < tables + s->table_count; t++) {
        int extra_bytes = 0;

        for (const char *c = t->table->label; *c; c++)
            extra_bytes += (*c & 0xC0) == 0x80;
        printf("%-*s %11llu %11llu %11llu %11llu %9llu %11s\n", width + extra_bytes, t->table->label,
               (unsigned long long)t->inserts, (unsigned long long)t->updates, (unsigned long long)t->deletes,
               (unsigned long long)t->rows, (unsigned long long)t->truncates, size_label(t->bytes).text);
    }
}

static void print_text(const cf_summary *s, cf_reader_counts counts)
{
    printf("files         %llu, %s\n", (unsigned long long)counts.files, size_label(counts.bytes).text);
    printf("transactions  %llu%s%s\n", (unsigned long long)s->transactions,
           s->snapshot ? ", beginning with a snapshot" : "", s->source.patch ? ", as a patch" : "");
    if (s->transactions == 0)
        return;
    printf("source        database %s, system %llu, timeline %u, PostgreSQL %u.%u, %s\n",
           safe_text(s->source.database, s->source.encoding), (unsigned long long)s->source.system_identifier,
           s->source.timeline, s->source.server_version / 10000, s->source.server_version % 10000, s->source.encoding);
    printf("plugin        %s\nformat        %d\n", plugin_of(&s->source), s->source.format);
    printf("selection     %s\n", *s->source.selection ? safe_text(s->source.selection, "") : "everything");
    if (strcmp(s->last_selection, s->source.selection) != 0)
        printf("  at the end  %s\n", *s->last_selection ? safe_text(s->last_selection, "") : "everything");
    printf("LSN           %s to %s\n", cf_position_label(s->source.epoch, beginning_of(s)).text,
           cf_position_label(s->last_epoch, s->last.end_lsn).text);
    printf("time          %s to %s\n", cf_time_label(s->earliest_time).text, cf_time_label(s->latest_time).text);
    if (s->messages > 0)
        printf("messages      %llu\n", (unsigned long long)s->messages);
    if (s->objects > 0)
        printf("objects       %llu changed or described\n", (unsigned long long)s->objects);
    if (s->gaps > 0)
        printf("gaps          %llu\n", (unsigned long long)s->gaps);
    if (s->resnapshots > 0)
        printf("resnapshots   %llu\n", (unsigned long long)s->resnapshots);
    if (s->reseeds > 0)
        printf("reseeds       %llu, with a gap and then whole tables\n", (unsigned long long)s->reseeds);
    for (size_t i = 0; i < s->table_count; i++)
        if (s->tables[i].stale)
            printf("stale         %s\n", s->tables[i].table->label);
    if (s->table_count > 0)
        print_tables(s);
}

static bool print_summary(inputs *in, bool json)
{
    cf_summary summary = {0};

    cf_reader_want_objects(in->reader);

    bool done = cf_summarize(in->reader, &summary, &in->error);

    if (done)
        (json ? print_json : print_text)(&summary, cf_reader_count(in->reader));
    cf_summary_clear(&summary);
    return done;
}

static void print_frame_json(const cf_frame *f)
{
    cf_json *json = begin_json_line();
    cf_label checksum;

    snprintf(checksum.text, sizeof checksum.text, "%016llx", (unsigned long long)f->checksum);
    cf_json_unsigned(json, "offset", f->offset);
    cf_json_unsigned(json, "number", f->sequence);
    cf_json_string(json, "kind", f->kind, "UTF8");
    cf_json_unsigned(json, "stored", f->stored_size);
    cf_json_unsigned(json, "payload", f->payload_size);
    cf_json_string(json, "checksum", checksum.text, "UTF8");
    cf_json_string(json, "flags", f->flags, "UTF8");
    cf_json_string(json, "file", f->file, "");
    end_json_line(json, stdout);
}

static void print_frame_text(const cf_frame *f)
{
    printf("%12llu %8u %-10s %9u %9llu %016llx %-26s %s\n", (unsigned long long)f->offset, f->sequence, f->kind,
           f->stored_size, (unsigned long long)f->payload_size, (unsigned long long)f->checksum,
           f->flags[0] ? f->flags : "-", safe_text(f->file, ""));
}

static bool list_frames(inputs *in, bool json)
{
    cf_frame f;
    cf_step step;

    if (!json)
        printf("%12s %8s %-10s %9s %9s %-16s %-26s %s\n", "offset", "number", "kind", "stored", "payload", "checksum",
               "flags", "file");
    while ((step = cf_reader_next_frame(in->reader, &f, &in->error)) == CF_MORE)
        (json ? print_frame_json : print_frame_text)(&f);
    return step == CF_DONE;
}

static int run(const arguments *args)
{
    bool json = option_choice(args, OPT_REPORT_FORMAT) == 1;
    inputs in;

    refuse_together(args, OPT_TRANSACTIONS, OPT_FRAMES);
    require_with(args, OPT_SORT, OPT_TRANSACTIONS);
    require_with(args, OPT_LIMIT, OPT_TRANSACTIONS);
    for (option_id id = OPT_TABLE; id <= OPT_END; id++)
        refuse_together(args, OPT_FRAMES, id);
    return inputs_close(&in,
                        inputs_open(&in, args) && (has_option(args, OPT_FRAMES)         ? list_frames
                                                   : has_option(args, OPT_TRANSACTIONS) ? list_transactions
                                                                                        : print_summary)(&in, json));
}

const command info_command = {
    "info",
    "[OPTION]... INPUT...",
    "Show ranges and counts: in all, for each transaction, or for each frame.",
    true,
    {OPT_REPORT_FORMAT, OPT_TRANSACTIONS, OPT_SORT, OPT_LIMIT, OPT_FRAMES},
    "changecat info spool/\n"
    "changecat info --transactions --start 14:00 --end 14:05 spool/\n"
    "changecat info --transactions --sort size --limit 10 spool/",
    run,
};
