/* cf_arrow_open: one table's changes, or its rows, behind Arrow's stream interface. */
#include "base/file.h"
#include "codec/table.h"
#include "feed/rows_then.h"
#include "feed/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct table_stream {
    cf_selector *selector;
    cf_reader *reader;
    int folded; /* the file with the rows, or -1 */
    map whole_parents;
    survey survey;
    scribe scribe;
    sheet sheet;
    const cf_table *table; /* that `sources` are for */
    field_source *sources;
    size_t whole_count; /* of the tables whose rows have begun */
    bool has_ended;
    cf_error error;
    char error_text[sizeof(cf_error)];
} table_stream;

static bool fail_not_whole(const cf_table *table, const char *why, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the input does not have all rows of %s%s: %s", table ? "table " : "the table",
         table ? table->label : "", why ? why : "there is no snapshot of it");
    return with_hint(error, "Take a snapshot of it, as resnapshot does, and give an end after that.");
}

static bool take_change(table_stream *t, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN)
        scribe_begin(&t->scribe, change);
    if (t->folded >= 0 && change->op == CF_SCHEMA && may_lack_partitions(&t->whole_parents, t->selector, change->table))
        return fail_not_whole(NULL, "there is no snapshot of it with all its partitions", error);
    if (!sheet_op(change))
        return true;
    if (t->folded >= 0 && change->op != CF_ROW) {
        t->whole_count++;
        return change->op == CF_REPLACE || fail_not_whole(change->table, cf_change_staleness(change), error);
    }

    /* Only rows need sources, and the survey has not seen the version in which a table leaves the selection. */
    if (change->table != t->table && (change->old_row || change->new_row)) {
        if (!survey_find_sources(&t->survey, change, t->sources, error))
            return false;
        table_assign(&t->table, change->table);
    }
    return sheet_add(&t->sheet, t->sources, change, error);
}

static bool fill_sheet(table_stream *t, cf_error *error)
{
    const cf_change *change;

    while (!t->has_ended && (t->sheet.bytes < SHEET_BYTES || t->sheet.root.length == 0)) {
        cf_step step = input_next(t->reader, &change, error);

        if (step == CF_FAILED)
            return false;
        t->has_ended =
            step == CF_DONE || (change->op == CF_BEGIN && !change->source->patch &&
                                comes_before(position_end(t->survey.end),
                                             (epoch_lsn){change->source->epoch, change->transaction->end_lsn}));
        if (!t->has_ended && !take_change(t, change, error))
            return false;
    }
    return !t->has_ended || t->folded < 0 || t->whole_count == t->survey.leaf_count ||
           fail_not_whole(NULL, NULL, error);
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    table_stream *t = stream->private_data;

    return node_export_schema(&t->sheet.root, (span){0}, schema, &t->error) ? 0 : ENOMEM;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *array)
{
    table_stream *t = stream->private_data;
    cf_error error;

    *array = (struct ArrowArray){0};
    if (!t->error.code &&
        !(fill_sheet(t, &error) && (t->sheet.root.length == 0 || sheet_take(&t->sheet, array, &error))))
        t->error = error;
    return !t->error.code ? 0 : t->error.code == CF_ERROR_REFUSED ? EINVAL : EIO;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    table_stream *t = stream->private_data;
    const cf_error *e = &t->error;

    snprintf(t->error_text, sizeof t->error_text, "%s%s%s%s%s", e->message, *e->detail ? "\n" : "", e->detail,
             *e->hint ? "\n" : "", e->hint);
    return e->code ? t->error_text : NULL;
}

static void free_stream(table_stream *t)
{
    sheet_close(&t->sheet);
    scribe_free(&t->scribe);
    cf_table_release(t->table);
    free(t->sources);
    survey_free(&t->survey);
    map_free(&t->whole_parents, NULL);
    cf_reader_close(t->reader);
    cf_selector_free(t->selector);
    file_close(&t->folded);
    free(t);
}

static void release_stream(struct ArrowArrayStream *stream)
{
    free_stream(stream->private_data);
    stream->release = NULL;
}

static bool open_reader(table_stream *t, const cf_arrow_input *input, cf_error *error)
{
    cf_reader_close(t->reader);
    t->reader = t->folded < 0 ? input_reader(input, t->selector, false, error) : cf_reader_create(t->selector, error);
    return t->reader && (t->folded < 0 || ((lseek(t->folded, 0, SEEK_SET) == 0 ||
                                            fail_errno(error, "could not read " TEMPORARY_FILE_NAME)) &&
                                           cf_reader_add_fd(t->reader, t->folded, TEMPORARY_FILE_NAME, error)));
}

static bool choose_text(table_stream *t, const char *name, cf_error *error)
{
    bool is_there = false;

    for (size_t i = 0; i < BUFFER_COUNT(&t->survey.fields, sheet_field); i++) {
        sheet_field *f = &BUFFER_ITEMS(&t->survey.fields, sheet_field)[i];
        span own =
            text_of_bytes(&t->scribe.converter.text, span_of(f->table->columns[f->column].name), f->table->encoding);

        if (span_equal(own, span_of(name)) || strcmp(table_column_label(f->table, f->column), name) == 0) {
            f->type = TEXT_TYPE;
            is_there = true;
        }
    }
    return is_there || fail(error, CF_ERROR_USAGE, "the table has no column \"%s\"", name);
}

static bool fail_no_table(cf_selector *selector, cf_error *error)
{
    const char *unmatched = cf_selector_unmatched(selector);

    return fail(error, CF_ERROR_REFUSED, "%s",
                unmatched ? unmatched : "no such table is there at the end of the input");
}

static bool keeps_earlier_files(cf_rule rule)
{
    return rule != CF_START && rule != CF_XIDS;
}

/* A table with no change in the selected transactions gives an empty stream, with the columns that it had before. */
static bool survey_earlier_files(survey *s, const cf_arrow_input *input, cf_error *error)
{
    cf_selector *selector = input_selector(input, keeps_earlier_files, error);
    cf_reader *reader = selector ? input_reader(input, selector, false, error) : NULL;
    bool done = reader && survey_read(s, reader, error) && (s->last || fail_no_table(selector, error));

    cf_reader_close(reader);
    cf_selector_free(selector);
    return done;
}

static bool survey_table(table_stream *t, const cf_arrow_input *input, cf_error *error)
{
    if (!open_reader(t, input, error) || !survey_read(&t->survey, t->reader, error))
        return false;
    if (t->survey.last)
        return true;
    for (size_t i = 0; i < input->rule_count; i++)
        if (!keeps_earlier_files(input->rules[i].rule))
            return survey_earlier_files(&t->survey, input, error);
    return fail_no_table(t->selector, error);
}

static bool open_stream(table_stream *t, const cf_arrow_options *o, cf_error *error)
{
    bool done = (t->selector = input_selector(&o->input, o->rows ? rule_is_on_tables : NULL, error)) &&
                (!o->rows || ((t->folded = file_temporary(error)) >= 0 &&
                              fold_tables(&o->input, t->selector, t->folded, &t->whole_parents, error))) &&
                survey_table(t, &o->input, error) && open_reader(t, &o->input, error);
    size_t count = BUFFER_COUNT(&t->survey.fields, sheet_field);

    for (size_t i = 0; done && i < o->text_column_count; i++)
        done = choose_text(t, o->text_columns[i], error);
    return done && (t->sources = allocate((count + 1) * sizeof *t->sources, error)) &&
           sheet_open(&t->sheet, &t->scribe, BUFFER_ITEMS(&t->survey.fields, sheet_field), (int)count, error);
}

bool cf_arrow_open(const cf_arrow_options *options, struct ArrowArrayStream *stream, cf_error *error)
{
    table_stream *t = allocate(sizeof *t, error);

    if (!t)
        return false;
    t->folded = -1;
    t->scribe = (scribe){.has_changes = !options->rows, .keeps_unfit = options->keep_unfit};
    if (!open_stream(t, options, error)) {
        free_stream(t);
        return false;
    }
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, t};
    return true;
}
