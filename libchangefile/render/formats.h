/* The output formats, each one function in a file of its own, and the cf_printer that they share. */
#ifndef RENDER_FORMATS_H
#define RENDER_FORMATS_H

#include "render/debezium.h"

struct cf_printer {
    cf_print_options options;
    buffer out;
    cf_text text;
    map phrases;  /* by OID */
    buffer stamp; /* what each line of the open transaction repeats */
    size_t label_width;
    map told;    /* text: the OIDs of tables that have had a schema line in this run */
    map dropped; /* text: OID to the cf_object of each table that has gone in this run, with no CF_DROP yet */
    struct script *script;
    debezium_state debezium;
};

/* Whether all text so far could be made. */
static inline bool printer_check(const cf_printer *p, cf_error *error)
{
    return charset_check(&p->text.charset, error) &&
           (!(text_failed(&p->text) || p->stamp.failed) || fail_memory(error));
}

bool print_plain(cf_printer *p, const cf_change *change, cf_error *error);
bool print_json(cf_printer *p, const cf_change *change, cf_error *error);
bool print_wal2json(cf_printer *p, const cf_change *change, cf_error *error);
bool print_sql(cf_printer *p, const cf_change *change, cf_error *error);
bool print_debezium(cf_printer *p, const cf_change *change, cf_error *error);
/* The table's schema and name, then each column's key. */
void phrase_json_names(cf_printer *p, phrases *list);
void plain_forget_run(cf_printer *p);
bool script_is_in_stretch(const struct script *s);
bool script_fail_in_stretch(const cf_printer *p, cf_error *error);
void script_free(struct script *script);

#endif
