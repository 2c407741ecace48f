/* Packs and unpacks table definitions, and counts references to them. */
#include "codec/table.h"

#include "base/charset.h"
#include "base/escape.h"
#include "codec/message.h"
#include "codec/value.h"

#include <stdlib.h>

enum { LONGEST_PADDING = 4096, TYPE_MODIFIER_HEADER = 4 };

typedef struct counted_table {
    cf_table table;
    size_t references;
    arena memory;
    span definition;
    const char **column_labels;
    uint16_t *padding;
} counted_table;

static counted_table *counted(const cf_table *table)
{
    return (counted_table *)table;
}

static Chg__Type *pack_type(arena *a, const cf_type_name *type)
{
    Chg__Type *message = arena_alloc(a, sizeof *message);

    if (message) {
        chg__type__init(message);
        message->schema = field_of_text(type->schema);
        message->name = field_of_text(type->name);
        message->array = type->array;
        message->kind = (uint8_t)type->kind;
        message->modifier = type->modifier;
        message->arguments = field_of_text(type->arguments);
    }
    return message;
}

static Chg__Value *pack_value(arena *a, const cf_value *value)
{
    Chg__Value *message = value_present(value) ? arena_alloc(a, sizeof *message) : NULL;

    if (message) {
        chg__value__init(message);
        message->is_bytes = value->cell == CF_BYTES;
        message->scale = value->scale;
        if (message->is_bytes)
            message->data = field_of(value_span(value));
        else
            message->integer = value->integer;
    }
    return message;
}

bool type_same(const cf_type_name *a, const cf_type_name *b)
{
    return a->array == b->array && a->modifier == b->modifier && strcmp(a->name, b->name) == 0 &&
           strcmp(a->schema, b->schema) == 0;
}

static void pack_column(arena *a, const cf_column *column, Chg__Column *message)
{
    message->number = (uint32_t)column->number;
    message->name = field_of_text(column->name);
    message->storage = (Chg__Column__Storage)column->storage;
    message->type = pack_type(a, &column->type);
    if (column->base_type.name && !type_same(&column->type, &column->base_type))
        message->base_type = pack_type(a, &column->base_type);
    message->not_null = column->not_null;
    message->generated = column->generated;
    message->identity = (uint8_t)column->identity;
    message->primary_key_position = (uint32_t)column->primary_key_position;
    message->in_replica_identity = column->in_replica_identity;
    message->added_value = pack_value(a, &column->added_value);
    message->n_labels = (size_t)column->label_count;
    message->labels = message_array(&chg__label__descriptor, a, message->n_labels);
    for (int i = 0; message->labels && i < column->label_count; i++) {
        message->labels[i]->oid = column->labels[i].oid;
        message->labels[i]->name = field_of_text(column->labels[i].name);
    }
}

static void pack_table(arena *a, const cf_table *table, Chg__Table *message)
{
    message->oid = table->oid;
    message->schema = field_of_text(table->schema);
    message->name = field_of_text(table->name);
    message->replica_identity = (uint8_t)table->replica_identity;
    message->deferrable_key = table->deferrable_key;
    message->n_columns = (size_t)table->column_count;
    message->columns = message_array(&chg__column__descriptor, a, message->n_columns);
    for (int i = 0; message->columns && i < table->column_count; i++)
        pack_column(a, &table->columns[i], message->columns[i]);
    message->n_ancestors = (size_t)table->ancestor_count;
    message->ancestors = message_array(&chg__ancestor__descriptor, a, message->n_ancestors);
    for (int i = 0; message->ancestors && i < table->ancestor_count; i++) {
        message->ancestors[i]->oid = table->ancestors[i].oid;
        message->ancestors[i]->schema = field_of_text(table->ancestors[i].schema);
        message->ancestors[i]->name = field_of_text(table->ancestors[i].name);
    }
    message->partition_bound = field_of_text(table->partition_bound);
    message->partition_strategy = (uint8_t)table->partition_strategy;
    message->n_partition_key = (size_t)table->partition_key_count;
    message->partition_key = (uint32_t *)table->partition_key;
    message->n_excluded = (size_t)table->excluded_count;
    message->excluded = (uint32_t *)table->excluded;
}

const cf_table *cf_table_create(const cf_table *description, cf_error *error)
{
    Chg__Table message = CHG__TABLE__INIT;
    const cf_table *table = NULL;
    arena scratch = {0};
    buffer packed = {0};

    pack_table(&scratch, description, &message);
    if (!scratch.failed)
        message_pack(&packed, &message.base);
    if (scratch.failed || packed.failed)
        fail_memory(error);
    else
        table = table_unpack(buffer_span(&packed), description->encoding ? description->encoding : "", error);
    buffer_free(&packed);
    arena_free(&scratch);
    return table;
}

static cf_type_name unpack_type(arena *a, const Chg__Type *message)
{
    return (cf_type_name){field_text(a, message->schema),
                          field_text(a, message->name),
                          message->array,
                          (char)message->kind,
                          message->modifier,
                          field_text(a, message->arguments)};
}

/* In one piece with their names, since a thousand tables may each have hundreds. */
static const cf_enum_label *unpack_labels(arena *a, const Chg__Column *message)
{
    size_t size = message->n_labels * sizeof(cf_enum_label);

    for (size_t i = 0; i < message->n_labels; i++)
        size += message->labels[i]->name.len + 1;

    cf_enum_label *labels = arena_zeroed(a, 1, size);
    char *name = labels ? (char *)(labels + message->n_labels) : NULL;
    for (size_t i = 0; labels && i < message->n_labels; i++) {
        span given = field_span(message->labels[i]->name);

        labels[i] = (cf_enum_label){message->labels[i]->oid, memcpy(name, given.data, given.size)};
        name += given.size + 1;
    }
    return labels;
}

static bool unpack_column(arena *a, const Chg__Column *message, cf_column *column)
{
    const Chg__Value *added = message->added_value;
    const cf_enum_label *labels = unpack_labels(a, message);

    if (!labels || !message->type || (unsigned)message->storage > CF_JSONB || message->number > CF_MAX_COLUMNS ||
        message->primary_key_position > CF_MAX_COLUMNS)
        return false;
    *column = (cf_column){
        .name = field_text(a, message->name),
        .number = (int)message->number,
        .storage = (cf_type)message->storage,
        .type = unpack_type(a, message->type),
        .not_null = message->not_null,
        .generated = message->generated,
        .identity = (char)message->identity,
        .primary_key_position = (int)message->primary_key_position,
        .in_replica_identity = message->in_replica_identity,
        .added_value = {.cell = CF_NULL, .type = (uint8_t)message->storage},
        .labels = labels,
        .label_count = (int)message->n_labels,
    };
    column->base_type = message->base_type ? unpack_type(a, message->base_type) : column->type;
    if (added && added->is_bytes)
        column->added_value = value_of_bytes(column->storage, field_text(a, added->data), added->data.len);
    else if (added)
        column->added_value = value_of_decimal(column->storage, added->integer, (uint8_t)added->scale);
    return !a->failed && value_is_valid(&column->added_value, column->storage);
}

static bool unpack_table(arena *a, const Chg__Table *message, cf_table *table)
{
    if (message->n_columns > CF_MAX_COLUMNS || message->n_excluded > CF_MAX_COLUMNS)
        return false;

    cf_column *columns = arena_zeroed(a, message->n_columns, sizeof *columns);
    cf_ancestor *ancestors = arena_zeroed(a, message->n_ancestors, sizeof *ancestors);
    if (!columns || !ancestors)
        return false;
    for (size_t i = 0; i < message->n_columns; i++)
        if (!unpack_column(a, message->columns[i], &columns[i]) || columns[i].number <= (i ? columns[i - 1].number : 0))
            return false;
    for (size_t i = 0; i < message->n_ancestors; i++) {
        const Chg__Ancestor *ancestor = message->ancestors[i];
        ancestors[i] = (cf_ancestor){ancestor->oid, field_text(a, ancestor->schema), field_text(a, ancestor->name)};
    }
    *table = (cf_table){
        .oid = message->oid,
        .schema = field_text(a, message->schema),
        .name = field_text(a, message->name),
        .replica_identity = (char)message->replica_identity,
        .deferrable_key = message->deferrable_key,
        .columns = columns,
        .column_count = (int)message->n_columns,
        .ancestors = ancestors,
        .ancestor_count = (int)message->n_ancestors,
        .partition_bound = field_text(a, message->partition_bound),
        .partition_strategy = (char)message->partition_strategy,
        .partition_key = arena_copy(a, message->partition_key, message->n_partition_key * sizeof(int)),
        .partition_key_count = (int)message->n_partition_key,
        .excluded = arena_copy(a, message->excluded, message->n_excluded * sizeof(int)),
        .excluded_count = (int)message->n_excluded,
    };
    return true;
}

/* The replica identity's index; under FULL, the primary key, since the whole old row holds it. */
static void derive_key(counted_table *t)
{
    cf_table *table = &t->table;
    bool by_primary_key = table->replica_identity == 'f' && !table->deferrable_key;
    int *key = arena_alloc(&t->memory, (size_t)table->column_count * sizeof *key);

    table->key = key;
    for (int i = 0; key && i < table->column_count; i++) {
        if (!(by_primary_key ? table->columns[i].primary_key_position > 0 : table->columns[i].in_replica_identity))
            continue;

        /* In the primary key's order, so that sorted keys are in the order of its index. */
        int at = table->key_count++;
        for (; at > 0 && table->columns[key[at - 1]].primary_key_position > table->columns[i].primary_key_position;
             at--)
            key[at] = key[at - 1];
        key[at] = i;
    }
}

static const char *make_label(counted_table *t, charset *names, buffer *scratch, const char *schema, const char *name)
{
    scratch->size = 0;
    if (schema) {
        escape_label(scratch, charset_to_utf8(names, t->table.encoding, span_of(schema)));
        buffer_char(scratch, '.');
    }
    escape_label(scratch, charset_to_utf8(names, t->table.encoding, span_of(name)));
    return span_equal(buffer_span(scratch), span_of(name)) ? name
                                                           : arena_text(&t->memory, scratch->data, scratch->size);
}

static void derive_labels_and_padding(counted_table *t)
{
    cf_table *table = &t->table;
    charset names = {0};
    buffer scratch = {0};

    table->label = make_label(t, &names, &scratch, table->schema, table->name);
    t->column_labels = arena_zeroed(&t->memory, (size_t)table->column_count, sizeof(char *));
    t->padding = arena_zeroed(&t->memory, (size_t)table->column_count, sizeof(uint16_t));
    for (int i = 0; t->column_labels && t->padding && i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];
        int64_t length = (int64_t)column->base_type.modifier - TYPE_MODIFIER_HEADER;

        t->column_labels[i] = make_label(t, &names, &scratch, NULL, column->name);
        if (column->storage == CF_TEXT && strcmp(column->base_type.name, "bpchar") == 0 && length > 0 &&
            length <= LONGEST_PADDING)
            t->padding[i] = (uint16_t)length;
    }
    t->memory.failed |= scratch.failed || names.converted.failed;
    buffer_free(&scratch);
    charset_free(&names);
}

const cf_table *table_unpack(span definition, const char *encoding, cf_error *error)
{
    arena scratch = {0};
    const Chg__Table *message = message_unpack(&chg__table__descriptor, &scratch, definition, error);
    counted_table *t = message ? allocate(sizeof *t, error) : NULL;

    if (t)
        t->memory.tight = true;

    bool valid = t && unpack_table(&t->memory, message, &t->table);

    arena_free(&scratch);
    if (!t)
        return NULL;
    t->references = 1;
    if (valid) {
        t->definition = (span){arena_copy(&t->memory, definition.data, definition.size), definition.size};
        t->table.encoding = arena_string(&t->memory, encoding);
        derive_key(t);
        derive_labels_and_padding(t);
    }
    if (valid && !t->memory.failed)
        return &t->table;
    if (t->memory.failed)
        fail_memory(error);
    else
        fail_damaged(error, "table definition is not valid");
    cf_table_release(&t->table);
    return NULL;
}

const cf_table *cf_table_retain(const cf_table *table)
{
    if (table)
        counted(table)->references++;
    return table;
}

void cf_table_release(const cf_table *table)
{
    if (table && --counted(table)->references == 0) {
        arena_free(&counted(table)->memory);
        free(counted(table));
    }
}

void table_assign(const cf_table **holder, const cf_table *table)
{
    const cf_table *old = *holder;

    *holder = cf_table_retain(table);
    cf_table_release(old);
}

span table_definition(const cf_table *table)
{
    return counted(table)->definition;
}

const char *table_column_label(const cf_table *table, int column)
{
    return counted(table)->column_labels[column];
}

const uint16_t *table_padding(const cf_table *table)
{
    return counted(table)->padding;
}

void table_omit_columns(cf_table *description, cf_column *columns, const bool *omitted)
{
    bool keeps_primary_key = true;
    bool keeps_identity = true;
    int kept = 0;

    for (int i = 0; i < description->column_count; i++) {
        keeps_primary_key &= !(omitted[i] && columns[i].primary_key_position);
        keeps_identity &= !(omitted[i] && columns[i].in_replica_identity);
        if (!omitted[i])
            columns[kept++] = columns[i];
    }
    for (int i = 0; i < kept; i++) {
        columns[i].primary_key_position *= keeps_primary_key;
        columns[i].in_replica_identity &= keeps_identity;
    }
    description->column_count = kept;
}
