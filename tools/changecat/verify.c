/* The verify command. */
#include "inputs.h"

#include <stdio.h>

static void print_note(uint64_t count, const char *thing, const char *rest)
{
    if (count > 0)
        printf("note: %llu %s%s %s\n", (unsigned long long)count, thing, plural(count), rest);
}

static void print_result(const cf_summary *summary, cf_reader_counts counts)
{
    uint64_t changes = summary_changes(summary);
    uint64_t transactions = summary->transactions - summary->gaps;

    printf("ok: %llu file%s, %s, %llu transaction%s, %llu change%s", (unsigned long long)counts.files,
           plural(counts.files), size_label(counts.total_bytes > counts.bytes ? counts.total_bytes : counts.bytes).text,
           (unsigned long long)transactions, plural(transactions), (unsigned long long)changes, plural(changes));
    if (summary->transactions > 0)
        printf(", up to %s", cf_position_label(summary->last_epoch, summary->last.end_lsn).text);
    putchar('\n');
    if (counts.pruned_batches > 0)
        printf("note: batches 1 to %llu were pruned\n", (unsigned long long)counts.pruned_batches);
    print_note(counts.torn_frames, "frame", "cut short, as a kill leaves them");
    print_note(counts.unfinished_transactions, "transaction", "with no commit, and left out");
    print_note(counts.repeated_transactions, "transaction", "repeated, and read once");
    print_note(summary->gaps, "gap", "that recover has marked");
    print_note(summary->reseeds, "reseed", "with a gap, and then whole tables");
    for (size_t i = 0; i < summary->table_count; i++)
        if (summary->tables[i].stale)
            printf("note: table %s is stale\n", summary->tables[i].table->label);
}

static int run(const arguments *args)
{
    cf_summary summary = {0};
    inputs in;
    bool done = inputs_open(&in, args) && cf_verify(in.reader, &summary, &in.error);

    if (done && !terminal.quiet)
        print_result(&summary, cf_reader_count(in.reader));
    cf_summary_clear(&summary);
    return inputs_close(&in, done);
}

const command verify_command = {
    "verify", "[OPTION]... INPUT...", "Check every checksum, every value and the chain of files.",
    true,     {END_OF_OPTIONS},       "changecat verify changes.chg\nchangecat verify --start yesterday spool/",
    run,
};
