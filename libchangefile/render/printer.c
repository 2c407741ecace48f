/* The public calls of a printer, which hands each change to its format. */
#include "render/formats.h"

#include <stdlib.h>

cf_printer *cf_printer_create(const cf_print_options *options, cf_write_fn write, void *context, cf_error *error)
{
    cf_printer *p = allocate(sizeof *p, error);

    if (p) {
        p->options = *options;
        p->debezium.values.text = &p->text;
        p->out = (buffer){.drain = write, .drain_context = context};
    }
    return p;
}

bool cf_printer_print(cf_printer *p, const cf_change *change, cf_error *error)
{
    cf_format format = p->options.format;
    bool printed = format == CF_FORMAT_JSON       ? print_json(p, change, error)
                   : format == CF_FORMAT_WAL2JSON ? print_wal2json(p, change, error)
                   : format == CF_FORMAT_DEBEZIUM ? print_debezium(p, change, error)
                   : format == CF_FORMAT_SQL      ? print_sql(p, change, error)
                                                  : print_plain(p, change, error);

    if (change->op == CF_DROP)
        phrases_forget(&p->phrases, change->table);
    return printed && buffer_check(&p->out, error) && printer_check(p, error);
}

bool cf_printer_flush(cf_printer *p, cf_error *error)
{
    buffer_flush(&p->out);
    return buffer_check(&p->out, error);
}

bool cf_printer_is_in_stretch(const cf_printer *p)
{
    return p->script && script_is_in_stretch(p->script);
}

bool cf_printer_finish(cf_printer *p, cf_error *error)
{
    return !cf_printer_is_in_stretch(p) || script_fail_in_stretch(p, error);
}

void cf_printer_close(cf_printer *p)
{
    if (!p)
        return;
    plain_forget_run(p);
    script_free(p->script);
    map_free(&p->phrases, phrases_free);
    map_free(&p->debezium.names, free);
    value_printer_free(&p->debezium.values);
    text_clear(&p->text);
    buffer_free(&p->stamp);
    buffer_free(&p->out);
    free(p);
}
