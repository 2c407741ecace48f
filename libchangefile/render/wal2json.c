/* The lines of wal2json's format version 2. docs/changecat.md lists where ours differ. */
#include "render/formats.h"

#include "base/escape.h"
#include "codec/change.h"

/* The table's phrases: its name, its primary key, then for each column what goes before and after a value. */
enum { TABLE_PHRASE, KEY_PHRASE, FIRST_COLUMN_PHRASE };

static bool has_flag(const cf_printer *p, uint32_t flag)
{
    return p->options.wal2json_flags & flag;
}

static void append_name_and_type(cf_printer *p, buffer *out, const cf_table *table, const cf_column *column)
{
    text_json_name(&p->text, out, "{\"name\":", column->name, table->encoding);
    if (has_flag(p, CF_OMIT_TYPES))
        return;

    span type = text_of_type(&p->text, has_flag(p, CF_INCLUDE_DOMAIN_DATA_TYPE) ? &column->base_type : &column->type,
                             table->encoding);
    bool wholly_quoted = type.size > 2 && type.data[0] == '"' && !memchr(type.data + 1, '"', type.size - 2) &&
                         type.data[type.size - 1] == '"';
    buffer_string(out, ",\"type\":");
    escape_json_text(out, wholly_quoted ? (span){type.data + 1, type.size - 2} : type);
}

static void append_primary_key(cf_printer *p, buffer *out, const cf_table *table)
{
    const char *separator = "";

    buffer_string(out, ",\"pk\":[");
    for (int i = 0; !table->deferrable_key && i < table->column_count; i++) {
        if (table->columns[i].primary_key_position > 0) {
            buffer_string(out, separator);
            append_name_and_type(p, out, table, &table->columns[i]);
            buffer_char(out, '}');
            separator = ",";
        }
    }
    buffer_char(out, ']');
}

static void make_phrases(cf_printer *p, phrases *list)
{
    const cf_table *table = list->table;
    buffer *out = &list->text;

    if (!has_flag(p, CF_OMIT_SCHEMAS))
        text_json_name(&p->text, out, ",\"schema\":", table->schema, table->encoding);
    text_json_name(&p->text, out, ",\"table\":", table->name, table->encoding);
    phrase_end(list);
    if (has_flag(p, CF_INCLUDE_PK))
        append_primary_key(p, out, table);
    phrase_end(list);
    for (const cf_column *column = table->columns; column < table->columns + table->column_count; column++) {
        append_name_and_type(p, out, table, column);
        buffer_string(out, ",\"value\":");
        phrase_end(list);
        if (has_flag(p, CF_INCLUDE_NOT_NULL))
            buffer_printf(out, ",\"optional\":%s", column->not_null ? "false" : "true");
        if (has_flag(p, CF_INCLUDE_COLUMN_POSITIONS))
            buffer_printf(out, ",\"position\":%d", column->number);
        phrase_end(list);
    }
}

static void print_value(cf_printer *p, const cf_table *table, const cf_column *column, const cf_value *value)
{
    bool present = value_present(value);

    if (present && column->type.kind == 'd') {
        escape_json_text(&p->out, text_of_value(&p->text, value, table->encoding));
    } else if (present && value->type == CF_BYTEA) {
        buffer_char(&p->out, '"');
        append_hex(&p->out, value_span(value));
        buffer_char(&p->out, '"');
    } else if (present && value->type == CF_OTHER && !column->type.array && strcmp(column->type.name, "oid") == 0 &&
               strcmp(column->type.schema, "pg_catalog") == 0 && value->size > 0 && value->size <= 10) {
        int64_t oid = 0;

        for (uint32_t i = 0; i < value->size; i++)
            oid = oid * 10 + (value->bytes[i] - '0');
        append_integer(&p->out, oid);
    } else {
        text_json_value(&p->text, &p->out, value, table->encoding);
    }
}

static void print_cells(cf_printer *p, const phrases *list, const cf_value *row, bool identity)
{
    const cf_table *table = list->table;
    bool first = true;

    buffer_string(&p->out, identity ? ",\"identity\":[" : ",\"columns\":[");
    for (int i = 0; row && i < table->column_count; i++) {
        if (row[i].cell == CF_UNCHANGED ||
            (identity && table->replica_identity != 'f' && !table->columns[i].in_replica_identity))
            continue;
        if (!first)
            buffer_char(&p->out, ',');
        append_phrase(&p->out, list, FIRST_COLUMN_PHRASE + 2 * i);
        print_value(p, table, &table->columns[i], &row[i]);
        if (!identity)
            append_phrase(&p->out, list, FIRST_COLUMN_PHRASE + 2 * i + 1);
        buffer_char(&p->out, '}');
        first = false;
    }
    buffer_char(&p->out, ']');
}

static void start_object(cf_printer *p, char action)
{
    buffer_string(&p->out, "{\"action\":\"");
    buffer_char(&p->out, action);
    buffer_char(&p->out, '"');
    buffer_append(&p->out, p->stamp.data, p->stamp.size);
}

static void make_stamp(cf_printer *p, const cf_transaction *t)
{
    const struct {
        uint32_t flag;
        const char *key;
        cf_value value;
    } fields[] = {
        {CF_INCLUDE_XIDS, ",\"xid\":", value_of_integer(CF_INT8, t->xid)},
        {CF_INCLUDE_TIMESTAMP, ",\"timestamp\":", value_of_integer(CF_TIMESTAMPTZ, t->time)},
        {CF_INCLUDE_ORIGIN, ",\"origin\":", value_of_integer(CF_INT8, t->origin_id)},
    };

    p->stamp.size = 0;
    for (size_t i = 0; i < LENGTH(fields); i++) {
        if (has_flag(p, fields[i].flag)) {
            buffer_string(&p->stamp, fields[i].key);
            text_json_value(&p->text, &p->stamp, t->flags & CF_NONTRANSACTIONAL ? &(cf_value){0} : &fields[i].value,
                            "");
        }
    }

    /* Files hold the commit's LSN, and none for each change. */
    if (has_flag(p, CF_INCLUDE_LSN))
        buffer_printf(&p->stamp, ",\"lsn\":\"%s\"", cf_lsn_label(t->commit_lsn).text);
}

static void print_boundary(cf_printer *p, const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    if (change->op == CF_BEGIN)
        make_stamp(p, t);
    if (has_flag(p, CF_OMIT_TRANSACTION) || (t->flags & CF_NONTRANSACTIONAL))
        return;
    start_object(p, change->op == CF_BEGIN ? 'B' : 'C');
    if (has_flag(p, CF_INCLUDE_LSN))
        buffer_printf(&p->out, ",\"nextlsn\":\"%s\"", cf_lsn_label(t->end_lsn).text);
    buffer_string(&p->out, "}\n");
}

static void print_message(cf_printer *p, const cf_change *change)
{
    const char *encoding = change->source->encoding;

    start_object(p, 'M');
    buffer_printf(&p->out, ",\"transactional\":%s",
                  change->transaction->flags & CF_NONTRANSACTIONAL ? "false" : "true");
    text_json_name(&p->text, &p->out, ",\"prefix\":", change->prefix, encoding);
    buffer_string(&p->out, ",\"content\":");
    escape_json_text(&p->out, text_of_bytes(&p->text, (span){change->content, change->content_size}, encoding));
    buffer_string(&p->out, "}\n");
}

static bool print_table_change(cf_printer *p, const cf_change *change, cf_error *error)
{
    const phrases *list = phrases_of(&p->phrases, change->table, make_phrases, p, error);

    if (!list)
        return false;
    start_object(p, (char)(!op_is_row(change->op)    ? 'T'
                           : change->op == CF_UPDATE ? 'U'
                           : change->op == CF_DELETE ? 'D'
                                                     : 'I'));
    append_phrase(&p->out, list, TABLE_PHRASE);
    if (change->new_row)
        print_cells(p, list, change->new_row, false);
    if (change->op == CF_UPDATE || change->op == CF_DELETE)
        print_cells(p, list, change->old_row ? change->old_row : change->new_row, true);
    if (op_is_row(change->op))
        append_phrase(&p->out, list, KEY_PHRASE);
    buffer_string(&p->out, "}\n");
    return true;
}

bool print_wal2json(cf_printer *p, const cf_change *change, cf_error *error)
{
    switch (change->op) {
    case CF_BEGIN:
    case CF_COMMIT:
        print_boundary(p, change);
        return true;
    case CF_MESSAGE:
        print_message(p, change);
        return true;
    case CF_SCHEMA:
    case CF_DROP:
    case CF_OBJECT:
    case CF_SEQUENCE:
    case CF_STALE:
        return true;
    case CF_GAP:
        return transaction_is_reseed(change->transaction) || fail_gap(change, error);
    default:
        return print_table_change(p, change, error);
    }
}
