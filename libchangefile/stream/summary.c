/* Adds up changes and footers. */
#include "stream/summary.h"

#include <stdlib.h>

/* A footer lists no tables if their definitions come to more than this. */
enum { FOOTER_TABLES_LIMIT = 16 * 1024 * 1024 };

struct cf_summary_index {
    buffer counts;   /* of cf_table_counts */
    buffer versions; /* of uint32_t, beside them */
    map latest;      /* OID to its last entry's number, from 1 */
    size_t definition_bytes;
    bool alters_tables;
    buffer last_selection;
    char selection[];
};

static bool open_summary(cf_summary *summary, const cf_source *source, cf_error *error)
{
    if (summary->index)
        return true;

    size_t size = strlen(source->selection) + 1;
    summary->index = allocate(sizeof *summary->index + size, error);
    if (!summary->index)
        return false;
    summary->source = *source;
    summary->source.selection = memcpy(summary->index->selection, source->selection, size);
    return true;
}

/* No table is stale after a reseed, and its OID may be another's. */
static bool follow_source(cf_summary *summary, const cf_source *source, cf_error *error)
{
    buffer *selection = &summary->index->last_selection;

    if (source->epoch != summary->last_epoch) {
        for (size_t i = 0; i < summary->table_count; i++)
            summary->tables[i].stale = false;
    }
    summary->last_epoch = source->epoch;
    if (summary->last_selection && strcmp(summary->last_selection, source->selection) == 0)
        return true;
    buffer_reset(selection);
    buffer_string(selection, source->selection);
    summary->last_selection = buffer_text(selection);
    return buffer_check(selection, error);
}

static void note_staleness(cf_table_counts *counts, bool stale, bool healed)
{
    if (stale || healed) {
        counts->stale = stale;
        counts->healed = !stale;
    }
}

static cf_table_counts *counts_of(cf_summary *summary, const cf_table *table, const encoder *e, cf_error *error)
{
    struct cf_summary_index *index = summary->index;
    size_t *number = map_get(&index->latest, table->oid);

    if (number && summary->tables[*number - 1].table == table)
        return &summary->tables[*number - 1];

    uint32_t version = e ? encoder_table_version(e, table->oid) : 0;
    if (number) {
        cf_table_counts *counts = &summary->tables[*number - 1];

        if (BUFFER_ITEMS(&index->versions, uint32_t)[*number - 1] == version && table_same_name(counts->table, table)) {
            table_assign(&counts->table, table);
            return counts;
        }
    }
    if (!buffer_reserve(&index->versions, sizeof version) || !buffer_reserve(&index->counts, sizeof(cf_table_counts)))
        fail_memory(error);
    else
        number = map_ensure(&index->latest, table->oid, sizeof *number, error);
    summary->tables = BUFFER_ITEMS(&index->counts, cf_table_counts);
    if (!number || index->versions.failed || index->counts.failed)
        return NULL;

    cf_table_counts fresh = {.table = cf_table_retain(table)};
    if (*number) {
        cf_table_counts *former = &summary->tables[*number - 1];

        fresh.stale = former->stale;
        former->stale = false;
    }
    BUFFER_PUSH(&index->versions, version);
    BUFFER_PUSH(&index->counts, fresh);
    index->definition_bytes += table_definition(table).size + sizeof fresh;
    *number = ++summary->table_count;
    return &summary->tables[*number - 1];
}

static void widen(cf_summary *summary, cf_time earliest, cf_time latest, uint32_t least_xid, uint32_t greatest_xid)
{
    /* A message outside any transaction has 0 for its time and its xid. */
    if (summary->earliest_time == 0 || (earliest != 0 && earliest < summary->earliest_time))
        summary->earliest_time = earliest;
    if (latest > summary->latest_time)
        summary->latest_time = latest;
    if (summary->least_xid == 0 || (least_xid != 0 && least_xid < summary->least_xid))
        summary->least_xid = least_xid;
    if (greatest_xid > summary->greatest_xid)
        summary->greatest_xid = greatest_xid;
}

static void add_transaction(cf_summary *summary, const cf_transaction *t)
{
    widen(summary, t->time, t->time, t->xid, t->xid);
    if (summary->transactions++ == 0) {
        summary->first = (cf_transaction){.commit_lsn = t->commit_lsn, .end_lsn = t->end_lsn};
        summary->snapshot = t->flags & CF_SNAPSHOT;
    }
    summary->last = transaction_without_texts(t);
    summary->reseeds += transaction_is_reseed(t);
    summary->resnapshots += (t->flags & CF_RESNAPSHOT) && !transaction_is_reseed(t);
}

bool summary_add_encoded(cf_summary *summary, const cf_change *change, const encoder *e, cf_error *error)
{
    if (!summary->index && !open_summary(summary, change->source, error))
        return false;
    if (change->op == CF_BEGIN && !e && !follow_source(summary, change->source, error))
        return false;
    summary->objects += change->op == CF_OBJECT;
    if (!change->table || change->op == CF_OBJECT || change->op == CF_SEQUENCE) {
        if (change->op == CF_BEGIN && !(change->transaction->flags & CF_SAMPLE))
            add_transaction(summary, change->transaction);
        summary->messages += change->op == CF_MESSAGE;
        summary->gaps += change->op == CF_GAP && !transaction_is_reseed(&summary->last);
        return true;
    }
    if (e && e->frames.has_objects && change->op == CF_SCHEMA && change->previous)
        summary->index->alters_tables |= !table_identical(change->previous, change->table);
    if (e && summary->index->definition_bytes > FOOTER_TABLES_LIMIT)
        return true;

    cf_table_counts *counts = counts_of(summary, change->table, e, error);
    if (!counts)
        return false;
    counts->inserts += change->op == CF_INSERT;
    counts->updates += change->op == CF_UPDATE;
    counts->deletes += change->op == CF_DELETE;
    counts->rows += change->op == CF_ROW;
    counts->truncates += change->op == CF_TRUNCATE;
    if (change->op != CF_INSERT && change->op != CF_ROW && (e ? e->frames.has_objects : change->source->format >= 2))
        note_staleness(counts, !change->table->partition_strategy && cf_change_staleness(change),
                       change_ends_staleness(change));
    if (op_is_row(change->op))
        counts->bytes += row_size(change->new_row, change->table->column_count) +
                         (change->old_row ? row_size(change->old_row, change->table->column_count) : 0);
    return true;
}

bool summary_add_rows(cf_summary *summary, const cf_table *table, row_tally tally, const encoder *e, cf_error *error)
{
    if (summary->index->definition_bytes > FOOTER_TABLES_LIMIT)
        return true;

    cf_table_counts *counts = counts_of(summary, table, e, error);
    if (!counts)
        return false;
    counts->rows += tally.rows;
    counts->bytes += tally.bytes;
    return true;
}

bool cf_summary_add(cf_summary *summary, const cf_change *change, cf_error *error)
{
    return summary_add_encoded(summary, change, NULL, error);
}

void cf_summary_clear(cf_summary *summary)
{
    for (size_t i = 0; i < summary->table_count; i++)
        cf_table_release(summary->tables[i].table);
    if (summary->index) {
        buffer_free(&summary->index->counts);
        buffer_free(&summary->index->versions);
        buffer_free(&summary->index->last_selection);
        map_free(&summary->index->latest, free);
    }
    free(summary->index);
    *summary = (cf_summary){0};
}

bool summary_pack_footer(const cf_summary *summary, cf_lsn sampled_lsn, buffer *out, cf_error *error)
{
    Chg__Footer footer = CHG__FOOTER__INIT;
    arena memory = {0};

    footer.transactions = summary->transactions;
    footer.messages = summary->messages;
    footer.gaps = summary->gaps;
    footer.resnapshots = summary->resnapshots;
    footer.reseeds = summary->reseeds;
    footer.objects = summary->objects;
    footer.sampled_lsn = sampled_lsn;
    footer.snapshot = summary->snapshot;
    footer.first_commit_lsn = summary->first.commit_lsn;
    footer.first_end_lsn = summary->first.end_lsn;
    footer.last_end_lsn = summary->last.end_lsn;
    footer.last_xid = summary->last.xid;
    footer.last_time = summary->last.time;
    footer.earliest_time = summary->earliest_time;
    footer.latest_time = summary->latest_time;
    footer.least_xid = summary->least_xid;
    footer.greatest_xid = summary->greatest_xid;
    footer.alters_tables = summary->index && summary->index->alters_tables;
    footer.tables_omitted = summary->index && summary->index->definition_bytes > FOOTER_TABLES_LIMIT;
    footer.n_tables = footer.tables_omitted || !summary->index ? 0 : summary->table_count;
    footer.tables = message_array(&chg__table_counts__descriptor, &memory, footer.n_tables);
    for (size_t i = 0; footer.tables && i < footer.n_tables; i++) {
        const cf_table_counts *counts = &summary->tables[i];
        Chg__TableCounts *message = footer.tables[i];

        message->definition = field_of(table_definition(counts->table));
        message->version = BUFFER_ITEMS(&summary->index->versions, uint32_t)[i];
        message->inserts = counts->inserts;
        message->updates = counts->updates;
        message->deletes = counts->deletes;
        message->rows = counts->rows;
        message->truncates = counts->truncates;
        message->bytes = counts->bytes;
        message->stale = counts->stale;
        message->healed = counts->healed;
    }
    out->failed |= memory.failed;
    if (!memory.failed)
        message_pack(out, &footer.base);
    arena_free(&memory);
    return buffer_check(out, error);
}

bool summary_add_footer(cf_summary *summary, const cf_source *source, const Chg__Footer *footer, cf_error *error)
{
    if (!open_summary(summary, source, error) || !follow_source(summary, source, error))
        return false;
    widen(summary, footer->earliest_time, footer->latest_time, footer->least_xid, footer->greatest_xid);
    if (summary->transactions == 0) {
        summary->first = (cf_transaction){.commit_lsn = footer->first_commit_lsn, .end_lsn = footer->first_end_lsn};
        summary->snapshot = footer->snapshot;
    }
    summary->last =
        (cf_transaction){.xid = footer->last_xid, .end_lsn = footer->last_end_lsn, .time = footer->last_time};
    summary->transactions += footer->transactions;
    summary->messages += footer->messages;
    summary->gaps += footer->gaps;
    summary->resnapshots += footer->resnapshots;
    summary->reseeds += footer->reseeds;
    summary->objects += footer->objects;
    for (size_t i = 0; i < footer->n_tables; i++) {
        const Chg__TableCounts *message = footer->tables[i];
        const cf_table *table = table_unpack(field_span(message->definition), source->encoding, error);
        cf_table_counts *counts = table ? counts_of(summary, table, NULL, error) : NULL;

        cf_table_release(table);
        if (!counts)
            return false;
        counts->inserts += message->inserts;
        counts->updates += message->updates;
        counts->deletes += message->deletes;
        counts->rows += message->rows;
        counts->truncates += message->truncates;
        counts->bytes += message->bytes;
        note_staleness(counts, message->stale, message->healed);
    }
    return true;
}
