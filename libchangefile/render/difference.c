/* Schemas and their changes, in a few words. */
#include "render/difference.h"

#include "base/escape.h"
#include "codec/table.h"

typedef struct wording {
    cf_text *text;
    buffer *out;
    size_t start;
} wording;

static buffer *next_clause(const wording *w)
{
    buffer_string(w->out, w->out->size > w->start ? "; " : "");
    return w->out;
}

static void append_name(const wording *w, const cf_table *table, const char *name, char quote)
{
    escape_terminal(w->out, text_of_bytes(w->text, span_of(name), table->encoding), quote);
}

static void append_type(const wording *w, const cf_table *table, int column)
{
    buffer_char(w->out, ' ');
    escape_terminal(w->out, text_of_type(w->text, &table->columns[column].type, table->encoding), 0);
}

static void append_column(const wording *w, const cf_table *table, int column)
{
    buffer_string(w->out, table_column_label(table, column));
    append_type(w, table, column);
    buffer_string(w->out, table->columns[column].not_null ? " not null" : "");
}

void append_column_list(cf_text *text, buffer *out, const cf_table *table)
{
    buffer_char(out, '(');
    for (int i = 0; i < table->column_count; i++) {
        buffer_string(out, i ? ", " : "");
        append_column(&(wording){text, out, 0}, table, i);
    }
    buffer_char(out, ')');
}

static void compare_labels(const wording *w, const cf_column *before, const cf_table *table, int column)
{
    const cf_column *after = &table->columns[column];

    for (int i = 0; before->label_count > 0 && i < after->label_count; i++) {
        int old = 0;

        while (old < before->label_count && strcmp(before->labels[old].name, after->labels[i].name) != 0)
            old++;
        if (old == before->label_count) {
            buffer_printf(next_clause(w), "column %s has new label ", table_column_label(table, column));
            append_name(w, table, after->labels[i].name, '\'');
        }
    }
}

static void compare_column(const wording *w, const cf_table *before, const cf_table *after, int index)
{
    const cf_column *column = &after->columns[index];
    const char *label = table_column_label(after, index);
    int old = table_column_numbered(before, column->number);

    if (old < 0) {
        buffer_string(next_clause(w), "added column ");
        append_column(w, after, index);
        if (value_present(&column->added_value)) {
            buffer_string(w->out, " with value ");
            text_plain_value(w->text, w->out, &column->added_value, after->encoding);
        }
        return;
    }
    if (strcmp(before->columns[old].name, column->name) != 0)
        buffer_printf(next_clause(w), "renamed column %s to %s", table_column_label(before, old), label);
    if (!type_same(&before->columns[old].type, &column->type)) {
        buffer_printf(next_clause(w), "changed column %s from", label);
        append_type(w, before, old);
        buffer_string(w->out, " to");
        append_type(w, after, index);
    } else {
        compare_labels(w, &before->columns[old], after, index);
    }
    if (before->columns[old].not_null != column->not_null)
        buffer_printf(next_clause(w), "column %s is now %s", label, column->not_null ? "not null" : "nullable");
}

static void append_key(const wording *w, const cf_table *table, bool primary)
{
    const char *separator = " (";

    for (int i = 0; i < table->column_count; i++) {
        if (primary ? table->columns[i].primary_key_position > 0 : table->columns[i].in_replica_identity) {
            buffer_printf(w->out, "%s%s", separator, table_column_label(table, i));
            separator = ", ";
        }
    }
    buffer_string(w->out, *separator == ',' ? ")" : " none");
}

static void compare_place(const wording *w, const cf_table *before, const cf_table *after)
{
    if (!table_same_name(before, after))
        buffer_printf(next_clause(w), "renamed from %s", before->label);
    if (table_same_parent(before, after))
        return;
    buffer_string(next_clause(w), after->ancestor_count ? "attached to " : "detached");
    if (after->ancestor_count) {
        append_name(w, after, after->ancestors[0].name, '"');
        buffer_char(w->out, ' ');
        append_name(w, after, after->partition_bound, 0);
    }
}

bool append_difference(cf_text *text, buffer *out, const cf_table *before, const cf_table *after)
{
    wording w = {text, out, out->size};

    compare_place(&w, before, after);
    for (int i = 0; i < before->column_count; i++)
        if (table_column_numbered(after, before->columns[i].number) < 0)
            buffer_printf(next_clause(&w), "dropped column %s", table_column_label(before, i));
    for (int i = 0; i < after->column_count; i++)
        compare_column(&w, before, after, i);
    if (!table_same_primary_key(before, after)) {
        buffer_string(next_clause(&w), "primary key is now");
        append_key(&w, after, true);
    }
    if (!table_same_identity(before, after)) {
        buffer_string(next_clause(&w), "replica identity is now");
        if (after->replica_identity == 'f')
            buffer_string(out, " full");
        else
            append_key(&w, after, false);
    }
    return out->size > w.start;
}
