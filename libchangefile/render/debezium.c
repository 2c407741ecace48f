/* An event's id is the epoch, the end of its transaction and its number in that, so that ids rise as text too. */
#include "render/formats.h"

#include "base/clock.h"
#include "base/escape.h"
#include "codec/change.h"

#include <stdlib.h>
#include <xxhash.h>

/* The table's phrases: its schema and name, then each column's key. */
enum { TABLE_PHRASE, FIRST_COLUMN_PHRASE };
enum { EPOCH_DIGITS = 4, LSN_DIGITS = 16, ORDINAL_DIGITS = 10, ORDINAL_AT = EPOCH_DIGITS + LSN_DIGITS + 2 };

static void make_phrases(cf_printer *p, phrases *list)
{
    phrase_json_names(p, list);
    for (int i = 0; i < list->table->column_count; i++) {
        value_form form = form_of(&list->table->columns[i]);

        BUFFER_PUSH(&list->forms, form);
    }
}

static void put_hex(char *out, uint64_t number, int digits)
{
    for (; digits-- > 0; number >>= 4)
        out[digits] = "0123456789ABCDEF"[number & 15];
}

static void append_number(buffer *out, const char *key, bool is_known, int64_t number)
{
    buffer_string(out, key);
    if (is_known)
        append_integer(out, number);
    else
        buffer_string(out, "null");
}

static void make_stamp(cf_printer *p, const cf_change *begin)
{
    const cf_transaction *t = begin->transaction;
    const cf_source *source = begin->source;
    const char *name = p->options.server_name;
    int64_t since_1970 = SECONDS_FROM_1970_TO_2000 * MICROSECONDS;
    cf_time now = cf_time_now();
    int64_t time = (int64_t)((uint64_t)(t->time ? t->time : now) + (uint64_t)since_1970);
    debezium_state *d = &p->debezium;
    buffer *out = &p->stamp;

    out->size = 0;
    text_json_name(&p->text, out, ",\"source\":{\"version\":\"" CF_VERSION "\",\"connector\":\"postgresql\",\"name\":",
                   name ? name : source->database, name ? "UTF8" : source->encoding);
    append_number(out, ",\"ts_ms\":", true, time / 1000);
    append_number(out, ",\"ts_us\":", true, time);
    buffer_string(out, transaction_is_any_snapshot(t) ? ",\"snapshot\":\"true\"" : ",\"snapshot\":\"false\"");
    text_json_name(&p->text, out, ",\"db\":", source->database, source->encoding);
    append_number(out, ",\"txId\":", t->xid != 0, t->xid);
    append_number(out, ",\"lsn\":", true, (int64_t)t->end_lsn);
    buffer_string(out, ",\"xmin\":null");
    if (t->origin)
        text_json_name(&p->text, out, ",\"origin\":", t->origin, source->encoding);
    if (t->actor)
        text_json_name(&p->text, out, ",\"role\":", t->actor->role, source->encoding);
    if (t->actor && t->actor->application)
        text_json_name(&p->text, out, ",\"application\":", t->actor->application, source->encoding);
    d->source_size = out->size;
    append_number(out, "\",\"ts_ms\":", true, (now + since_1970) / 1000);
    buffer_string(out, ",\"id\":\"");

    d->ordinal = 0;
    memset(d->id.text, '-', ORDINAL_AT);
    put_hex(d->id.text, source->epoch, EPOCH_DIGITS);
    put_hex(d->id.text + EPOCH_DIGITS + 1, t->end_lsn, LSN_DIGITS);
}

static void append_cell(cf_printer *p, buffer *out, const phrases *list, const cf_value *row, int column)
{
    append_phrase(out, list, FIRST_COLUMN_PHRASE + column);
    debezium_value(&p->debezium.values, out, &BUFFER_ITEMS(&list->forms, value_form)[column], &row[column],
                   list->table->encoding);
}

static void append_row(cf_printer *p, buffer *out, const phrases *list, const cf_value *row, bool is_old)
{
    bool is_first = true;

    buffer_string(out, row ? "{" : "null");
    for (int i = 0; row && i < list->table->column_count; i++) {
        if (is_old && row[i].cell == CF_UNCHANGED)
            continue;
        if (!is_first)
            buffer_char(out, ',');
        append_cell(p, out, list, row, i);
        is_first = false;
    }
    if (row)
        buffer_char(out, '}');
}

void debezium_append_key(cf_printer *p, buffer *out, const debezium_event *event, const cf_value *row)
{
    const cf_change *change = event->change;
    int count = row ? change->table->key_count : 0;

    if (event->op == 'm')
        text_json_name(&p->text, out, "{\"prefix\":", change->prefix, change->source->encoding);
    for (int i = 0; i < count; i++) {
        buffer_char(out, i ? ',' : '{');
        append_cell(p, out, event->phrases, row, change->table->key[i]);
    }
    if (count > 0 || event->op == 'm')
        buffer_char(out, '}');
}

/* From `source`, which ends with the table's names, to the id. */
static void append_stamp(const cf_printer *p, buffer *out, span names, char op)
{
    const debezium_state *d = &p->debezium;

    buffer_append(out, p->stamp.data, d->source_size);
    buffer_append(out, names.data, names.size);
    buffer_string(out, "},\"op\":\"");
    buffer_char(out, op);
    buffer_append(out, p->stamp.data + d->source_size, p->stamp.size - d->source_size);
    buffer_append(out, d->id.text, ORDINAL_AT + ORDINAL_DIGITS);
    buffer_char(out, '"');
}

static void append_message(cf_printer *p, buffer *out, const cf_change *change)
{
    buffer_string(out, "{\"before\":null,\"after\":null");
    append_stamp(p, out, span_of(",\"schema\":\"\",\"table\":\"\""), 'm');
    text_json_name(&p->text, out, ",\"message\":{\"prefix\":", change->prefix, change->source->encoding);
    buffer_string(out, ",\"content\":");
    append_base64(out, (span){change->content, change->content_size});
    buffer_string(out, "}}");
}

void debezium_append_event(cf_printer *p, buffer *out, const debezium_event *event)
{
    if (!event->phrases) {
        append_message(p, out, event->change);
        return;
    }
    buffer_string(out, "{\"before\":");
    append_row(p, out, event->phrases, event->before, true);
    buffer_string(out, ",\"after\":");
    append_row(p, out, event->phrases, event->after, false);
    append_stamp(p, out, phrase_span(event->phrases, TABLE_PHRASE), event->op);
    if (event->other_row) {
        buffer_string(out, event->op == 'd' ? ",\"new_key\":" : ",\"old_key\":");
        debezium_append_key(p, out, event, event->other_row);
    }
    buffer_char(out, '}');
}

static bool changes_key(const cf_change *change)
{
    const cf_table *table = change->table;

    for (int i = 0; change->old_row && change->new_row && i < table->key_count; i++)
        if (!value_identical(&change->old_row[table->key[i]], &change->new_row[table->key[i]]))
            return true;
    return false;
}

/* Nothing comes before a first snapshot, so it has nothing to empty. */
static char op_of(const cf_change *change)
{
    const cf_transaction *t = change->transaction;
    bool is_first_snapshot = (t->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) == CF_SNAPSHOT;

    switch (change->op) {
    case CF_INSERT:
        return 'c';
    case CF_UPDATE:
        return 'u';
    case CF_DELETE:
        return 'd';
    case CF_ROW:
        return transaction_is_any_snapshot(t) ? 'r' : 'c';
    case CF_TRUNCATE:
    case CF_REPLACE:
    case CF_DROP:
        return is_first_snapshot || change->table->partition_strategy ? '\0' : 't';
    case CF_MESSAGE:
        return 'm';
    default:
        return '\0';
    }
}

typedef struct name_use {
    uint32_t oid;
    cf_lsn transaction;
} name_use;

/*
 * Format 1 may drop a table under the name that its schema had before this transaction renamed it. If another table has
 * had events under that name since, the drop gets none, as that would empty the wrong table.
 */
static bool follow_name(cf_printer *p, debezium_event *event, cf_error *error)
{
    const cf_change *change = event->change;
    uint64_t name = XXH3_64bits(change->table->label, strlen(change->table->label));
    name_use *last = map_ensure(&p->debezium.names, name, sizeof *last, error);
    name_use now = {change->table->oid, change->transaction->end_lsn};

    if (!last)
        return false;
    if (change->op != CF_DROP)
        *last = now;
    else if (last->transaction == now.transaction && last->oid != now.oid)
        event->op = '\0';
    else
        free(map_remove(&p->debezium.names, name));
    return true;
}

static bool give(cf_printer *p, const debezium_event *event, event_sink sink, void *context, cf_error *error)
{
    put_hex(p->debezium.id.text + ORDINAL_AT, ++p->debezium.ordinal, ORDINAL_DIGITS);
    return buffer_check(&p->stamp, error) && sink(context, event, error);
}

static bool fail_no_events(const char *why, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "Debezium's events cannot tell %s", why);
    return with_hint(error, "Read the spool or the files that it was made from.");
}

bool debezium_convert(cf_printer *p, const cf_change *change, event_sink sink, void *context, cf_error *error)
{
    debezium_event event = {op_of(change), change, NULL, change->old_row, change->new_row, NULL};
    uint32_t flags = change->transaction->flags;

    if (change->op == CF_BEGIN)
        make_stamp(p, change);
    if (change->op == CF_GAP)
        return transaction_is_reseed(change->transaction) || fail_gap(change, error);
    if (event.op && change->table && change->source->format < 2 && !follow_name(p, &event, error))
        return false;
    if (!event.op)
        return true;
    if (flags & CF_GUARDED)
        return fail_no_events("the changes of a patch from undo, which has only some columns", error);
    if (change->table && !(event.phrases = phrases_of(&p->phrases, change->table, make_phrases, p, error)))
        return false;
    if (event.op != 'u' || !changes_key(change))
        return give(p, &event, sink, context, error);
    if (flags & CF_UNORDERED)
        return fail_no_events("a net effect in which keys change, since they do so all at once", error);

    debezium_event leaving = {'d', change, event.phrases, change->old_row, NULL, change->new_row};
    debezium_event arriving = {'c', change, event.phrases, NULL, change->new_row, change->old_row};

    return give(p, &leaving, sink, context, error) && give(p, &arriving, sink, context, error);
}

static bool print_line(void *printer, const debezium_event *event, cf_error *error)
{
    cf_printer *p = printer;

    (void)error;
    debezium_append_event(p, &p->out, event);
    buffer_char(&p->out, '\n');
    return true;
}

bool print_debezium(cf_printer *p, const cf_change *change, cf_error *error)
{
    return debezium_convert(p, change, print_line, p, error);
}
