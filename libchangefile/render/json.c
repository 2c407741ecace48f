/* One JSON object for each change. */
#include "render/formats.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/object.h"
#include "render/difference.h"
#include "render/object_words.h"

#include <stdlib.h>

/* The table's phrases: its schema and name, then each column's key. */
enum { TABLE_PHRASE, FIRST_COLUMN_PHRASE };

static void append_flags(cf_printer *p, uint32_t flags, bool of_transaction)
{
    for (const char *name; (name = next_flag_name(&flags, of_transaction));)
        buffer_printf(&p->out, ",\"%s\":true", name);
}

static void start_object(cf_printer *p, cf_op op)
{
    buffer_string(&p->out, "{\"op\":\"");
    buffer_string(&p->out, cf_op_name(op));
    buffer_append(&p->out, p->stamp.data, p->stamp.size);
}

void phrase_json_names(cf_printer *p, phrases *list)
{
    const cf_table *table = list->table;

    text_json_name(&p->text, &list->text, ",\"schema\":", table->schema, table->encoding);
    text_json_name(&p->text, &list->text, ",\"table\":", table->name, table->encoding);
    phrase_end(list);
    for (int i = 0; i < table->column_count; i++) {
        text_json_name(&p->text, &list->text, "", table->columns[i].name, table->encoding);
        buffer_char(&list->text, ':');
        phrase_end(list);
    }
}

static void print_schema(cf_printer *p, const phrases *list, const cf_table *previous, uint32_t flags)
{
    start_object(p, CF_SCHEMA);
    append_phrase(&p->out, list, TABLE_PHRASE);
    append_flags(p, flags, false);
    if (previous) {
        buffer difference = {0};

        if (append_difference(&p->text, &difference, previous, list->table)) {
            buffer_string(&p->out, ",\"difference\":");
            escape_json_text(&p->out, buffer_span(&difference));
        }
        p->out.failed |= difference.failed;
        buffer_free(&difference);
    }
    buffer_string(&p->out, ",\"definition\":");
    text_json_table(&p->text, &p->out, list->table);
    buffer_string(&p->out, "}\n");
}

static void print_cells(cf_printer *p, const phrases *list, const char *opening, const cf_value *row)
{
    const cf_table *table = list->table;
    bool first = true;

    buffer_string(&p->out, opening);
    for (int i = 0; i < table->column_count; i++) {
        if (row[i].cell == CF_UNCHANGED)
            continue;
        if (!first)
            buffer_char(&p->out, ',');
        append_phrase(&p->out, list, FIRST_COLUMN_PHRASE + i);
        text_json_value(&p->text, &p->out, &row[i], table->encoding);
        first = false;
    }
    buffer_char(&p->out, '}');
}

static void print_unchanged(cf_printer *p, const cf_table *table, const cf_value *row)
{
    const char *separator = ",\"unchanged\":[";

    for (int i = 0; i < table->column_count; i++) {
        if (row[i].cell == CF_UNCHANGED) {
            text_json_name(&p->text, &p->out, separator, table->columns[i].name, table->encoding);
            separator = ",";
        }
    }
    if (!separator[1])
        buffer_char(&p->out, ']');
}

static bool print_table_change(cf_printer *p, const cf_change *change, cf_error *error)
{
    const phrases *list = phrases_of(&p->phrases, change->table, phrase_json_names, p, error);

    if (!list)
        return false;
    if (change->op == CF_SCHEMA) {
        print_schema(p, list, change->previous, change->flags);
        return true;
    }
    if (list->fresh && change->op != CF_DROP)
        print_schema(p, list, NULL, 0);
    start_object(p, change->op);
    append_phrase(&p->out, list, TABLE_PHRASE);
    if (change->old_row)
        print_cells(p, list, ",\"old\":{", change->old_row);
    if (change->new_row)
        print_cells(p, list, ",\"new\":{", change->new_row);
    if (change->new_row && change->op == CF_UPDATE)
        print_unchanged(p, change->table, change->new_row);
    if (change->flags)
        append_flags(p, change->flags, false);
    if (change->op == CF_STALE)
        text_json_name(&p->text, &p->out, ",\"reason\":", change->content, "UTF8");
    buffer_string(&p->out, "}\n");
    return true;
}

static void print_range(cf_printer *p, const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    if (change->source->epoch > 0)
        buffer_printf(&p->out, ",\"epoch\":%u", change->source->epoch);
    buffer_string(&p->out, ",\"commit_lsn\":\"");
    buffer_string(&p->out, cf_lsn_label(t->commit_lsn).text);
    buffer_string(&p->out, "\",\"end_lsn\":\"");
    buffer_string(&p->out, cf_lsn_label(t->end_lsn).text);
    buffer_char(&p->out, '"');
}

static void print_texts(cf_printer *p, const char *opening, const char *const *texts, int count, const char *encoding)
{
    for (int i = 0; i < count; i++)
        text_json_name(&p->text, &p->out, i ? "," : opening, texts[i], encoding);
    if (count > 0)
        buffer_char(&p->out, ']');
}

static void print_actor(cf_printer *p, const cf_actor *actor, const char *encoding)
{
    text_json_name(&p->text, &p->out, ",\"role\":", actor->role, encoding);
    print_texts(p, ",\"acting_as\":[", actor->acting_as, actor->acting_as_count, encoding);
    if (actor->application)
        text_json_name(&p->text, &p->out, ",\"application\":", actor->application, encoding);
    if (actor->client)
        text_json_name(&p->text, &p->out, ",\"client\":", actor->client, encoding);
    print_texts(p, ",\"statements\":[", actor->statements, actor->statement_count, encoding);
}

static void print_begin(cf_printer *p, const cf_change *change)
{
    const cf_transaction *t = change->transaction;
    cf_value time = value_of_integer(CF_TIMESTAMPTZ, t->time);

    print_range(p, change);
    buffer_string(&p->out, ",\"time\":");
    text_json_value(&p->text, &p->out, &time, "");
    if (t->origin)
        text_json_name(&p->text, &p->out, ",\"origin\":", t->origin, change->source->encoding);
    if (t->actor)
        print_actor(p, t->actor, change->source->encoding);
    append_flags(p, t->flags, true);
}

static void print_message(cf_printer *p, const cf_change *change)
{
    text_json_name(&p->text, &p->out, ",\"prefix\":", change->prefix, change->source->encoding);

    /* The content may be any bytes, so it is not converted. */
    buffer_string(&p->out, ",\"content\":");
    escape_json_text(&p->out, (span){change->content, change->content_size});
}

static void print_traits(cf_printer *p, cf_traits traits, const char *encoding)
{
    buffer_string(&p->out, ",\"traits\":{");
    for (int i = 0; i < traits.count; i++) {
        text_json_name(&p->text, &p->out, i ? "," : "", traits.items[i].name, encoding);
        text_json_name(&p->text, &p->out, ":", traits.items[i].value, encoding);
    }
    buffer_char(&p->out, '}');
}

static void print_names(cf_printer *p, const char *opening, const cf_object *object, const char *encoding)
{
    buffer_string(&p->out, opening);
    text_json_name(&p->text, &p->out, "\"kind\":", object->kind, encoding);
    text_json_name(&p->text, &p->out, ",\"schema\":", object->schema, encoding);
    text_json_name(&p->text, &p->out, ",\"name\":", object->name, encoding);
    if (*object->table)
        text_json_name(&p->text, &p->out, ",\"table\":", object->table, encoding);
}

static void print_state(cf_printer *p, const char *opening, const cf_object *object, const char *encoding)
{
    static const char *const need_kinds[] = {"structure", "code", "later"};

    if (!object)
        return;
    print_names(p, opening, object, encoding);
    print_traits(p, object->traits, encoding);
    buffer_string(&p->out, ",\"parts\":[");
    for (int i = 0; i < object->part_count; i++) {
        buffer_printf(&p->out, "%s{\"number\":%u", i ? "," : "", object->parts[i].number);
        text_json_name(&p->text, &p->out, ",\"name\":", object->parts[i].name, encoding);
        print_traits(p, object->parts[i].traits, encoding);
        buffer_char(&p->out, '}');
    }
    buffer_string(&p->out, "],\"needs\":[");
    for (const cf_need *need = object->needs; need < object->needs + object->need_count; need++)
        buffer_printf(&p->out, "%s{\"catalog\":%u,\"oid\":%u,\"column\":%d,\"kind\":\"%s\"}",
                      need > object->needs ? "," : "", need->catalog, need->oid, need->column,
                      (size_t)need->kind < LENGTH(need_kinds) ? need_kinds[need->kind] : "");
    buffer_string(&p->out, "]}");
}

static void print_schema_object(cf_printer *p, const cf_change *change)
{
    const cf_object *object = change_object(change);
    const char *encoding = change->source->encoding;
    buffer difference = {0};

    start_object(p, change->op);
    print_names(p, ",", object, encoding);
    buffer_printf(&p->out, ",\"catalog\":%u,\"oid\":%u", object->catalog, object->oid);
    if (change->op == CF_SEQUENCE) {
        const char *value = object_trait(object, "value");
        const char *called = object_trait(object, "called");

        buffer_printf(&p->out, ",\"value\":%lld,\"called\":%s}\n", value ? strtoll(value, NULL, 10) : 0,
                      called && *called == 't' ? "true" : "false");
        return;
    }
    if (!change->object)
        buffer_string(&p->out, ",\"dropped\":true");
    else
        append_flags(p, change->flags, false);
    if (change->object && change->previous_object && append_object_change(&p->text, &difference, change, false)) {
        buffer_string(&p->out, ",\"difference\":");
        escape_json_text(&p->out, buffer_span(&difference));
    }
    p->out.failed |= difference.failed;
    buffer_free(&difference);
    print_state(p, ",\"old\":{", change->previous_object, encoding);
    print_state(p, ",\"new\":{", change->object, encoding);
    buffer_string(&p->out, "}\n");
}

bool print_json(cf_printer *p, const cf_change *change, cf_error *error)
{
    if (change->op == CF_OBJECT || change->op == CF_SEQUENCE) {
        print_schema_object(p, change);
        return true;
    }
    if (change->table)
        return print_table_change(p, change, error);
    if (change->op == CF_BEGIN) {
        p->stamp.size = 0;
        buffer_string(&p->stamp, "\",\"xid\":");
        append_integer(&p->stamp, change->transaction->xid);
    }
    start_object(p, change->op);
    if (change->op == CF_BEGIN)
        print_begin(p, change);
    else if (change->op == CF_MESSAGE)
        print_message(p, change);
    else if (change->op == CF_GAP)
        print_range(p, change);
    if (change->op == CF_GAP && (change->transaction->flags & CF_SNAPSHOT))
        buffer_string(&p->out, ",\"reseed\":true");
    buffer_string(&p->out, "}\n");
    return true;
}
