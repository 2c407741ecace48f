/* From a change to its shape, and from two tables to how their columns correspond. */
#include "replay/shape.h"

#include "base/charset.h"
#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "codec/value.h"
#include "schema/type.h"

static void pair_column(target_column *target, const cf_column *source, const cf_column *actual, arena *memory,
                        buffer *text)
{
    const cf_column *column = actual ? actual : source;

    escape_identifier(text, column->name);
    target->name = arena_take_text(memory, text);
    type_append_equals(text, column);
    target->equals = arena_take_text(memory, text);
    target->indexable = column->storage != CF_OTHER && column->storage != CF_JSON;
    target->generated = column->generated;
    target->always_identity = column->identity == 'a';
    if (actual) {
        type_append_sql(text, &actual->base_type, false);
        target->type = arena_take_text(memory, text);
        target->binary = source->storage != CF_OTHER && source->storage == actual->storage;
    }
    if (actual || source->storage == CF_FLOAT4 || source->storage == CF_FLOAT8) {
        type_append_sql(text, &column->base_type, true);
        target->exact_type = arena_take_text(memory, text);
    }
}

bool target_table_init(target_table *target, const cf_table *source, const cf_table *actual, arena *memory,
                       cf_error *error)
{
    const cf_table *table = actual ? actual : source;
    bool matched[CF_MAX_COLUMNS] = {false};
    buffer text = {0};

    escape_qualified(&text, table->schema, table->name);
    *target = (target_table){
        .source = source,
        .name = arena_take_text(memory, &text),
        .partitioned = table->partition_strategy != 0,
        .columns = arena_zeroed(memory, (size_t)source->column_count, sizeof(target_column)),
        .own_columns = arena_zeroed(memory, (size_t)table->column_count, sizeof(char *)),
    };
    for (int i = 0; !memory->failed && i < source->column_count; i++) {
        int index = actual ? cf_table_find_column(actual, source->columns[i].name) : -1;

        pair_column(&target->columns[i], &source->columns[i], index >= 0 ? &actual->columns[index] : NULL, memory,
                    &text);
        if (index >= 0)
            matched[index] = true;
    }
    for (int i = 0; !memory->failed && actual && i < actual->column_count; i++) {
        if (!matched[i] && !actual->columns[i].generated) {
            escape_identifier(&text, actual->columns[i].name);
            target->own_columns[target->own_column_count++] = arena_take_text(memory, &text);
        }
    }
    buffer_free(&text);
    return !memory->failed || fail_memory(error);
}

static bool match_row(shape *s, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    const cf_value *old_row = change->old_row;
    bool exactly = table->key_count == 0 || (change->transaction->flags & CF_GUARDED);

    if (table->key_count == 0
            ? !old_row || (table->replica_identity != 'f' && !row_is_whole(old_row, table->column_count))
            : !old_row && !change->new_row)
        return fail_no_identity(change, error);
    for (int i = 0; exactly && old_row && i < table->column_count; i++)
        s->columns[i].match = old_row[i].cell == CF_NULL   ? MATCH_NULL
                              : value_present(&old_row[i]) ? MATCH_EXACTLY
                                                           : MATCH_NOT;
    for (int i = 0; i < table->key_count; i++) {
        if (!value_present(parameter_value((parameter){table->key[i], PARAMETER_OLD}, old_row, change->new_row)))
            return fail_no_identity(change, error);
        s->columns[table->key[i]].match = MATCH_KEY;
    }
    return true;
}

bool shape_of_change(shape *s, const target_table *target, const cf_change *change, cf_error *error)
{
    int count = target->source->column_count;
    bool moves = false;

    s->kind = change->op == CF_UPDATE   ? STATEMENT_UPDATE
              : change->op == CF_DELETE ? STATEMENT_DELETE
                                        : STATEMENT_INSERT;
    memset(s->columns, 0, (size_t)count * sizeof *s->columns);
    if (s->kind != STATEMENT_INSERT && !match_row(s, change, error))
        return false;
    for (int i = 0; change->new_row && i < count; i++) {
        const cf_value *value = &change->new_row[i];
        bool old_is_known = s->columns[i].match != MATCH_NOT;

        if (value->cell == CF_UNCHANGED && s->kind == STATEMENT_INSERT)
            return fail(error, CF_ERROR_REFUSED, "cannot insert a row into table %s: its value of column %s is unknown",
                        change->table->label, table_column_label(change->table, i));
        if (target->columns[i].generated || value->cell == CF_UNCHANGED)
            continue;
        if (s->kind == STATEMENT_UPDATE && (s->columns[i].match == MATCH_KEY || target->columns[i].always_identity)) {
            if (old_is_known &&
                value_identical(parameter_value((parameter){i, PARAMETER_OLD}, change->old_row, change->new_row),
                                value))
                continue;
            if (!old_is_known) {
                s->columns[i].match = MATCH_NEW_VALUE;
                continue;
            }
            moves |= target->columns[i].always_identity;
        }
        s->columns[i].assignment = ASSIGN_VALUE;
    }
    if (moves)
        shape_relocate(s, target, STATEMENT_MOVE);
    return true;
}

void shape_relocate(shape *s, const target_table *target, statement_kind kind)
{
    s->kind = kind;
    for (int i = 0; i < target->source->column_count; i++) {
        if (s->columns[i].match == MATCH_NEW_VALUE) {
            s->columns[i].match = MATCH_NOT;
            s->columns[i].assignment = ASSIGN_VALUE;
        }
    }
}

bool shape_trusts_identity(const shape *s, const target_table *target)
{
    for (int i = 0; i < target->source->column_count; i++)
        if (s->columns[i].match == MATCH_NEW_VALUE)
            return true;
    return false;
}

void append_for_people(buffer *out, const char *encoding, span text, char quote)
{
    charset converter = {0};

    escape_terminal(out, charset_to_utf8(&converter, encoding, text), quote);
    charset_free(&converter);
}

void append_short_value(buffer *out, const cf_table *table, const cf_value *value, char quote)
{
    enum { LONGEST_VALUE = 64 };
    buffer scratch = {0};
    span text = value_present(value) ? value_text(&scratch, value) : span_of("null");
    bool cut = text.size > LONGEST_VALUE;

    append_for_people(out, table->encoding, (span){text.data, cut ? LONGEST_VALUE : text.size},
                      (char)(value_present(value) ? quote : 0));
    buffer_string(out, cut ? "..." : "");
    buffer_free(&scratch);
}

void append_row_identity(buffer *out, const cf_change *change)
{
    enum { MOST_COLUMNS = 12 };
    const cf_table *table = change->table;
    int all = table->key_count ? table->key_count : table->column_count;
    int count = all < MOST_COLUMNS ? all : MOST_COLUMNS;

    buffer_char(out, '(');
    for (int i = 0; i < count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", table_column_label(table, table->key_count ? table->key[i] : i));
    buffer_string(out, count < all ? ", ...)=(" : ")=(");
    for (int i = 0; i < count && (change->old_row || change->new_row); i++) {
        const cf_value *value = parameter_value((parameter){table->key_count ? table->key[i] : i, PARAMETER_OLD},
                                                change->old_row, change->new_row);

        buffer_string(out, i ? ", " : "");
        append_short_value(out, table, value, 0);
    }
    buffer_string(out, count < all ? ", ...)" : ")");
}
