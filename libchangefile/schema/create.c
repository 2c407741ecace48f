/* Creating schemas, enums, tables and keys. */
#include "schema/create.h"

#include "base/escape.h"
#include "codec/table.h"
#include "schema/type.h"

#include <stdio.h>

#define ASIDE "_old_"

static bool run(schema_sync *f, bool apart, cf_error *error)
{
    const char *sql = buffer_text(&f->sql);
    bool done = buffer_check(&f->sql, error) && (!f->memory.failed || fail_memory(error)) &&
                f->target.execute(f->target.context, sql, apart, error);

    buffer_reset(&f->sql);
    return done;
}

bool ddl_run(schema_sync *f, cf_error *error)
{
    return run(f, false, error);
}

bool ddl_run_apart(schema_sync *f, cf_error *error)
{
    return run(f, true, error);
}

buffer *ddl_alter(schema_sync *f, const cf_table *table)
{
    buffer_string(&f->sql, "ALTER TABLE ");
    escape_qualified(&f->sql, table->schema, table->name);
    return &f->sql;
}

const char *ddl_name_aside(schema_sync *f, const char *name, uint32_t number)
{
    enum { LONGEST_STEM = 48 };
    char aside[64];
    int length = (int)strnlen(name, LONGEST_STEM);

    /* Cut only after an ASCII character, which is safe in every server encoding. */
    while (name[length] && length > 0 && (uint8_t)name[length - 1] >= 0x80)
        length--;
    snprintf(aside, sizeof aside, "%.*s" ASIDE "%u", length, name, number);
    return arena_string(&f->memory, aside);
}

bool name_is_aside(const char *name)
{
    size_t stem = strlen(name);

    while (stem > 0 && name[stem - 1] >= '0' && name[stem - 1] <= '9')
        stem--;
    return name[stem] && stem >= strlen(ASIDE) && strncmp(name + stem - strlen(ASIDE), ASIDE, strlen(ASIDE)) == 0;
}

bool ddl_ensure_schema(schema_sync *f, const char *schema, cf_error *error)
{
    bool exists;

    if (!f->target.find_schema(f->target.context, schema, &exists, error))
        return false;
    if (exists)
        return true;
    buffer_string(&f->sql, "CREATE SCHEMA IF NOT EXISTS ");
    escape_identifier(&f->sql, schema);
    return ddl_run_apart(f, error);
}

static bool has_label(const buffer *labels, const char *name)
{
    for (size_t at = 0; at < labels->size; at += strlen(labels->data + at) + 1)
        if (strcmp(labels->data + at, name) == 0)
            return true;
    return false;
}

static void start_type_statement(schema_sync *f, const char *verb, const cf_type_name *type, const char *action,
                                 const char *label)
{
    buffer_printf(&f->sql, "%s TYPE ", verb);
    escape_qualified(&f->sql, type->schema, type->name);
    buffer_string(&f->sql, action);
    if (label)
        escape_literal(&f->sql, span_of(label));
}

static bool create_enum(schema_sync *f, const cf_column *column, cf_error *error)
{
    if (!ddl_ensure_schema(f, column->base_type.schema, error))
        return false;
    start_type_statement(f, "CREATE", &column->base_type, " AS ENUM (", NULL);
    for (int i = 0; i < column->label_count; i++) {
        buffer_string(&f->sql, i ? ", " : "");
        escape_literal(&f->sql, span_of(column->labels[i].name));
    }
    buffer_char(&f->sql, ')');
    return ddl_run_apart(f, error);
}

static const char *former_label(const cf_column *before, const cf_enum_label *label)
{
    for (int i = 0; before && i < before->label_count; i++)
        if (before->labels[i].oid == label->oid && strcmp(before->labels[i].name, label->name) != 0)
            return before->labels[i].name;
    return NULL;
}

static bool rename_label(schema_sync *f, const cf_column *before, const cf_column *column, const cf_enum_label *label,
                         buffer *labels, cf_error *error)
{
    const char *former = former_label(before, label);

    for (int i = 0; former && i < before->label_count; i++) {
        if (strcmp(before->labels[i].name, label->name) == 0) {
            fail(error, CF_ERROR_REFUSED, "cannot follow enum \"%s\": label \"%s\" was renamed to one that was in use",
                 column->base_type.name, former);
            with_hint(error, "Rename the labels on the target.");
            return with_reason(error, CF_REASON_CANNOT_FOLLOW);
        }
    }
    if (!former || !has_label(labels, former) || has_label(labels, label->name))
        return true;
    for (char *at = labels->data; at < labels->data + labels->size; at += strlen(at) + 1)
        if (strcmp(at, former) == 0)
            memset(at, '\xFF', strlen(at));
    buffer_append(labels, label->name, strlen(label->name) + 1);
    start_type_statement(f, "ALTER", &column->base_type, " RENAME VALUE ", former);
    buffer_string(&f->sql, " TO ");
    escape_literal(&f->sql, span_of(label->name));
    return ddl_run_apart(f, error);
}

static bool update_enum(schema_sync *f, const cf_column *before, const cf_column *column, buffer *labels,
                        cf_error *error)
{
    for (int i = 0; i < column->label_count; i++)
        if (!rename_label(f, before, column, &column->labels[i], labels, error))
            return false;

    /* From the last, so that the label to go before is always there. */
    for (int i = column->label_count - 1; i >= 0; i--) {
        if (has_label(labels, column->labels[i].name))
            continue;
        start_type_statement(f, "ALTER", &column->base_type, " ADD VALUE IF NOT EXISTS ", column->labels[i].name);
        if (i + 1 < column->label_count) {
            buffer_string(&f->sql, " BEFORE ");
            escape_literal(&f->sql, span_of(column->labels[i + 1].name));
        }
        if (!ddl_run_apart(f, error))
            return false;
    }
    return true;
}

static bool fail_missing_type(const cf_table *table, const cf_column *column, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "type \"%s.%s\" does not exist on the target", column->type.schema,
         column->type.name);
    with_detail(error, "Column %s of table %s has it.", table_column_label(table, (int)(column - table->columns)),
                table->label);
    return with_hint(error, "Create the type, or the extension that has it, and run the command again. "
                            "Of types, only enums are created.");
}

bool ddl_ensure_type(schema_sync *f, const cf_table *table, const cf_column *before, const cf_column *column,
                     cf_error *error)
{
    const schema_target *target = &f->target;
    bool is_enum = column->base_type.kind == 'e';
    bool exists = true;
    buffer labels = {0};

    bool asked = type_is_builtin(&column->type) || column->type.kind == 'e' ||
                 target->find_type(target->context, &column->type, &exists, &labels, error);
    buffer_free(&labels);
    if (!asked)
        return false;
    if (!exists)
        return fail_missing_type(table, column, error);
    if (!is_enum)
        return true;

    bool done = target->find_type(target->context, &column->base_type, &exists, &labels, error) &&
                buffer_check(&labels, error) &&
                (exists ? update_enum(f, before, column, &labels, error) : create_enum(f, column, error));
    buffer_free(&labels);
    return done && (!target->record_type || target->record_type(target->context, column, error));
}

static bool append_partition_key(schema_sync *f, const cf_table *table, cf_error *error)
{
    char strategy = table->partition_strategy;

    buffer_printf(&f->sql, " PARTITION BY %s (", strategy == 'l' ? "LIST" : strategy == 'h' ? "HASH" : "RANGE");
    for (int i = 0; i < table->partition_key_count; i++) {
        int index = table_column_numbered(table, table->partition_key[i]);

        if (index < 0) {
            buffer_reset(&f->sql);
            fail(error, CF_ERROR_REFUSED, "cannot create table %s: it is partitioned by %s", table->label,
                 table->partition_key[i] ? "an excluded column" : "an expression");
            with_hint(error,
                      "Expressions from the source are never run on the target. Create the table there yourself.");
            return with_reason(error, CF_REASON_CANNOT_CREATE);
        }
        buffer_string(&f->sql, i ? ", " : "");
        escape_identifier(&f->sql, table->columns[index].name);
    }
    buffer_char(&f->sql, ')');
    return true;
}

bool ddl_append_bound(schema_sync *f, const cf_table *table, cf_error *error)
{
    buffer_char(&f->sql, ' ');
    if (bound_append_sql(&f->sql, table->partition_bound))
        return true;
    buffer_reset(&f->sql);
    return fail(error, CF_ERROR_REFUSED, "cannot read the partition bound of table %s", table->label);
}

static bool has_primary_key(const cf_table *table)
{
    for (int i = 0; table && i < table->column_count; i++)
        if (table->columns[i].primary_key_position > 0)
            return true;
    return false;
}

/* A key's index is named after the source's OID, so that no later rename or move can make two names meet. */
static void append_primary_key(buffer *sql, const cf_table *table)
{
    buffer_printf(sql, "CONSTRAINT pkey_%u PRIMARY KEY (", table->oid);
    for (int position = 1, found = 1; found; position++) {
        found = 0;
        for (int i = 0; i < table->column_count; i++) {
            if (table->columns[i].primary_key_position == position) {
                buffer_string(sql, position > 1 ? ", " : "");
                escape_identifier(sql, table->columns[i].name);
                found = 1;
            }
        }
    }
    buffer_string(sql, table->deferrable_key ? ") DEFERRABLE" : ")");
}

bool ddl_add_primary_key(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error)
{
    if (!has_primary_key(table))
        return true;
    buffer_string(ddl_alter(f, target), " ADD ");
    append_primary_key(&f->sql, table);
    return ddl_run(f, error);
}

bool ddl_drop_identity_index(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error)
{
    buffer_string(&f->sql, "DROP INDEX IF EXISTS ");
    escape_identifier(&f->sql, target->schema);
    buffer_printf(&f->sql, ".identity_%u", table->oid);
    return ddl_run(f, error);
}

bool ddl_set_identity(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error)
{
    char identity = table->replica_identity;

    if (identity != 'i' || table->key_count == 0) {
        buffer_printf(ddl_alter(f, target), " REPLICA IDENTITY %s",
                      identity == 'f'   ? "FULL"
                      : identity == 'd' ? "DEFAULT"
                                        : "NOTHING");
        return ddl_run(f, error);
    }
    buffer_printf(&f->sql, "CREATE UNIQUE INDEX IF NOT EXISTS identity_%u ON ", table->oid);
    escape_qualified(&f->sql, target->schema, target->name);
    for (int i = 0; i < table->key_count; i++) {
        buffer_string(&f->sql, i ? ", " : " (");
        escape_identifier(&f->sql, table->columns[table->key[i]].name);
    }
    buffer_char(&f->sql, ')');
    if (!ddl_run(f, error))
        return false;
    buffer_printf(ddl_alter(f, target), " REPLICA IDENTITY USING INDEX identity_%u", table->oid);
    return ddl_run(f, error);
}

static void append_columns(buffer *sql, const cf_table *table, const cf_table *parent)
{
    const char *separator = " (";

    for (const cf_column *column = table->columns; column < table->columns + table->column_count; column++) {
        int inherited = parent ? cf_table_find_column(parent, column->name) : -1;

        if (parent && (!column->not_null || inherited < 0 || parent->columns[inherited].not_null))
            continue;
        buffer_string(sql, separator);
        escape_identifier(sql, column->name);
        if (!parent) {
            buffer_char(sql, ' ');
            type_append_sql(sql, &column->type, true);
        }
        buffer_string(sql, column->not_null ? " NOT NULL" : "");
        separator = ", ";
    }
    if (has_primary_key(table) && !has_primary_key(parent)) {
        buffer_string(sql, separator);
        append_primary_key(sql, table);
        separator = ", ";
    }
    buffer_string(sql, *separator == ',' ? ")" : parent ? "" : " ()");
}

bool ddl_create_table(schema_sync *f, const cf_table *table, table_place place, const cf_table *parent, cf_error *error)
{
    cf_table created = *table;
    cf_column *columns = arena_copy(&f->memory, table->columns, (size_t)table->column_count * sizeof *columns);

    if (!columns)
        return fail_memory(error);
    for (int i = 0; i < table->column_count; i++)
        ddl_make_plain(&columns[i]);
    created.columns = columns;
    created.schema = place.schema;
    created.name = place.name;
    created.ancestor_count *= parent != NULL;

    /* Mapped by name, a partitioned table takes its partitions' rows as a plain one. */
    if (strcmp(place.name, table->name) != 0)
        created.partition_strategy = 0;
    if (!ddl_ensure_schema(f, place.schema, error))
        return false;
    for (int i = 0; i < table->column_count; i++)
        if (!ddl_ensure_type(f, table, NULL, &table->columns[i], error))
            return false;
    buffer_printf(&f->sql, "CREATE TABLE %s", f->target.record_table ? "IF NOT EXISTS " : "");
    escape_qualified(&f->sql, place.schema, place.name);
    if (parent) {
        buffer_string(&f->sql, " PARTITION OF ");
        escape_qualified(&f->sql, parent->schema, parent->name);
    }
    append_columns(&f->sql, table, parent);
    return (!parent || ddl_append_bound(f, table, error)) &&
           (!created.partition_strategy || append_partition_key(f, table, error)) && ddl_run(f, error) &&
           (table->replica_identity == 'd' || ddl_set_identity(f, table, &created, error)) &&
           (!f->target.record_table || f->target.record_table(f->target.context, &created, error));
}
