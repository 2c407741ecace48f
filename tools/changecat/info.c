#include "info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void print_json_counts(const cf_summary *summary, FILE *out)
{
    fputs("\"tables\":[", out);
    for (const cf_table_counts *t = summary->tables; t && t < summary->tables + summary->table_count; t++) {
        fprintf(out, "%s{\"schema\":%s", t == summary->tables ? "" : ",",
                json_text(t->table->schema, t->table->encoding));
        fprintf(out,
                ",\"table\":%s,\"inserts\":%llu,\"updates\":%llu,\"deletes\":%llu,\"rows\":%llu,\"truncates\":%llu,"
                "\"bytes\":%llu}",
                json_text(t->table->name, t->table->encoding), (unsigned long long)t->inserts,
                (unsigned long long)t->updates, (unsigned long long)t->deletes, (unsigned long long)t->rows,
                (unsigned long long)t->truncates, (unsigned long long)t->bytes);
    }
    fputs("]}\n", out);
}

static void print_json(const cf_summary *s, cf_reader_counts counts)
{
    printf("{\"files\":%llu,\"bytes\":%llu,\"transactions\":%llu,\"messages\":%llu,\"gaps\":%llu,\"snapshot\":%s,",
           (unsigned long long)counts.files, (unsigned long long)counts.bytes, (unsigned long long)s->transactions,
           (unsigned long long)s->messages, (unsigned long long)s->gaps, s->snapshot ? "true" : "false");
    if (s->transactions > 0) {
        printf("\"format\":%d,\"objects\":%llu,", s->source.format, (unsigned long long)s->objects);
        printf("\"system_identifier\":\"%llu\",\"timeline\":%u,\"database\":%s,",
               (unsigned long long)s->source.system_identifier, s->source.timeline,
               json_text(s->source.database, s->source.encoding));
        printf("\"encoding\":\"%s\",\"server_version\":%u,\"patch\":%s,\"selection\":%s,", s->source.encoding,
               s->source.server_version, s->source.patch ? "true" : "false", json_text(s->source.selection, ""));
        printf("\"start_lsn\":\"%s\",\"end_lsn\":\"%s\",\"start_time\":\"%s\",\"end_time\":\"%s\",",
               cf_lsn_label(s->first.commit_lsn).text, cf_lsn_label(s->last.end_lsn).text,
               cf_time_label(s->earliest_time).text, cf_time_label(s->latest_time).text);
    }
    print_json_counts(s, stdout);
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
    printf("format        %d\n", s->source.format);
    printf("selection     %s\n", *s->source.selection ? safe_text(s->source.selection, "") : "everything");
    printf("LSN           %s to %s\n", cf_lsn_label(s->first.commit_lsn).text, cf_lsn_label(s->last.end_lsn).text);
    printf("time          %s to %s\n", cf_time_label(s->earliest_time).text, cf_time_label(s->latest_time).text);
    if (s->messages > 0)
        printf("messages      %llu\n", (unsigned long long)s->messages);
    if (s->objects > 0)
        printf("objects       %llu changed or described\n", (unsigned long long)s->objects);
    if (s->gaps > 0)
        printf("gaps          %llu\n", (unsigned long long)s->gaps);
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

static bool list_frames(inputs *in, bool json)
{
    cf_frame f;
    cf_step step;

    if (!json)
        printf("%12s %8s %-10s %9s %9s %-16s %-26s %s\n", "offset", "number", "kind", "stored", "payload", "checksum",
               "flags", "file");
    while ((step = cf_reader_next_frame(in->reader, &f, &in->error)) == CF_MORE)
        printf(json ? "{\"offset\":%llu,\"number\":%u,\"kind\":\"%s\",\"stored\":%u,\"payload\":%llu,\"checksum\":\"%"
                      "016llx\",\"flags\":\"%s\",\"file\":%s}\n"
                    : "%12llu %8u %-10s %9u %9llu %016llx %-26s %s\n",
               (unsigned long long)f.offset, f.sequence, f.kind, f.stored_size, (unsigned long long)f.payload_size,
               (unsigned long long)f.checksum, json || f.flags[0] ? f.flags : "-",
               (json ? json_text : safe_text)(f.file, ""));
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
