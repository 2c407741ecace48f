/* Prints changes as text, JSON lines or SQL. */
#ifndef CHANGEFILE_PRINTER_H
#define CHANGEFILE_PRINTER_H

#include <changefile/reader.h>

typedef struct cf_printer cf_printer;

typedef enum cf_format {
    CF_FORMAT_TEXT,
    CF_FORMAT_JSON,
    CF_FORMAT_WAL2JSON,
    CF_FORMAT_SQL,
    CF_FORMAT_DEBEZIUM
} cf_format;

/* wal2json's include-* options, as differences from its defaults. */
enum cf_wal2json_flag {
    CF_INCLUDE_XIDS = 1,
    CF_INCLUDE_TIMESTAMP = 2,
    CF_INCLUDE_ORIGIN = 4,
    CF_INCLUDE_LSN = 8,
    CF_INCLUDE_PK = 16,
    CF_INCLUDE_NOT_NULL = 32,
    CF_INCLUDE_COLUMN_POSITIONS = 64,
    CF_INCLUDE_DOMAIN_DATA_TYPE = 128,
    CF_OMIT_TRANSACTION = 256,
    CF_OMIT_SCHEMAS = 512,
    CF_OMIT_TYPES = 1024,
};

typedef struct cf_print_options {
    cf_format format;
    bool color;              /* text: with terminal colours */
    uint32_t wal2json_flags; /* wal2json */
    bool sync_schema;        /* SQL: with the statements that follow schema changes */
    bool drop;               /* SQL, with sync_schema: really drop columns and tables */
    bool whole_schema;       /* SQL: with the statements for every object, where the input is format 2 */
    bool omit_owners;        /* SQL, with whole_schema: leave out owners and grants */
    bool selective; /* SQL: the reader takes only some tables, so other objects are created only as those need them */
    bool diff;      /* text: of an update, only the key and what changed; see cf_old_rows_find */

    /*
     * SQL: where the changes come from; it must outlive the printer. With it, all that comes while a table is stale is
     * one transaction. Without it, a table that is stale at a commit is an error.
     */
    const cf_reader *reader;
    const char *server_name; /* Debezium: `source.name`, which must outlive the printer; NULL for the database's */
} cf_print_options;

/* `context` must outlive the printer. Output is buffered until cf_printer_flush. */
CF_API cf_printer *cf_printer_create(const cf_print_options *options, cf_write_fn write, void *context,
                                     cf_error *error);
CF_API bool cf_printer_print(cf_printer *printer, const cf_change *change, cf_error *error);
CF_API bool cf_printer_flush(cf_printer *printer, cf_error *error);
/* Whether an SQL script's transaction waits for the end of a stale stretch. What was printed is then not yet whole. */
CF_API bool cf_printer_is_in_stretch(const cf_printer *printer);
/* At the end of the input: fails if that is so. */
CF_API bool cf_printer_finish(cf_printer *printer, cf_error *error);
CF_API void cf_printer_close(cf_printer *printer);

/* A name as a JSON string with its quotes. The result lives until the next call with this `text`; NULL on failure. */
CF_API const char *cf_name_json(cf_text *text, const char *name, const char *encoding);

#endif
