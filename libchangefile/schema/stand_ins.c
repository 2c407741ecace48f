/* They have the traits that the describer would give, as far as a table's description tells them. */
#include "schema/stand_ins.h"

#include "base/escape.h"
#include "codec/table.h"
#include "schema/type.h"

typedef struct builder {
    arena memory;
    buffer text;
} builder;

static void set_text(builder *b, cf_traits *traits, const char *name)
{
    draft_set(&b->memory, traits, name, arena_take_text(&b->memory, &b->text));
}

static const cf_object *finish(schema_diff *s, builder *b, const cf_object *description)
{
    cf_error ignored;
    const cf_object *object = diff_own(s, b->memory.failed ? NULL : cf_object_create(description, &ignored));

    arena_free(&b->memory);
    buffer_free(&b->text);
    return object;
}

object_key stand_in_enum_key(const cf_column *column)
{
    uint32_t least = column->label_count ? UINT32_MAX : (uint32_t)schema_hash(column->base_type.name);

    for (int i = 0; i < column->label_count; i++)
        least = column->labels[i].oid < least ? column->labels[i].oid : least;
    return key_of(CATALOG_TYPE, least);
}

const cf_object *stand_in_enum(schema_diff *s, const cf_column *column)
{
    builder b = {0};
    cf_part *labels = arena_zeroed(&b.memory, (size_t)column->label_count, sizeof *labels);

    for (int i = 0; labels && i < column->label_count; i++)
        labels[i] = (cf_part){column->labels[i].oid, column->labels[i].name, {0}};
    return finish(s, &b,
                  &(cf_object){.catalog = CATALOG_TYPE,
                               .oid = (uint32_t)stand_in_enum_key(column),
                               .kind = "enum",
                               .schema = column->base_type.schema,
                               .name = column->base_type.name,
                               .parts = labels,
                               .part_count = column->label_count});
}

static cf_part part_of(builder *b, const cf_table *table, const cf_column *column)
{
    cf_part part = {(uint32_t)column->number, column->name, {0}};

    type_append_sql(&b->text, &column->type, true);
    set_text(b, &part.traits, "type");
    if (column->type.kind == 'e') {
        buffer_printf(&b->text, "%u:%d", (uint32_t)stand_in_enum_key(column), column->type.array);
        set_text(b, &part.traits, "type_id");
    }
    draft_set(&b->memory, &part.traits, "not_null", column->not_null ? "t" : NULL);
    draft_set(&b->memory, &part.traits, "generated", column->generated ? "" : NULL);
    draft_set(&b->memory, &part.traits, "inherited", table->ancestor_count ? "t" : NULL);
    return part;
}

static void describe_partitioning(builder *b, const cf_table *table, cf_traits *traits)
{
    char strategy = table->partition_strategy;

    if (table->ancestor_count > 0) {
        escape_qualified(&b->text, table->ancestors[0].schema, table->ancestors[0].name);
        set_text(b, traits, "parents");
        draft_set(&b->memory, traits, "parents_id",
                  arena_string(&b->memory, number_label(table->ancestors[0].oid).text));

        /* What is no bound is left for the server to refuse. */
        if (!bound_append_sql(&b->text, table->partition_bound))
            buffer_reset(&b->text);
        set_text(b, traits, "bound");
    }
    if (!strategy)
        return;
    buffer_string(&b->text, strategy == 'l' ? "LIST (" : strategy == 'h' ? "HASH (" : "RANGE (");
    for (int i = 0; i < table->partition_key_count; i++) {
        int index = table_column_numbered(table, table->partition_key[i]);

        buffer_string(&b->text, i ? ", " : "");
        if (index >= 0) {
            escape_identifier(&b->text, table->columns[index].name);
        } else {
            buffer_string(&b->text, "...");
            draft_set(&b->memory, traits, "key_expression", "t");
        }
    }
    buffer_char(&b->text, ')');
    set_text(b, traits, "partition_key");
}

static bool has_identity_index(const cf_table *table)
{
    return table->replica_identity == 'i' && table->key_count > 0;
}

const cf_object *stand_in_table(schema_diff *s, const cf_table *table)
{
    if (!table)
        return NULL;

    builder b = {0};
    cf_part *parts = arena_zeroed(&b.memory, (size_t)table->column_count, sizeof *parts);
    cf_need *needs = arena_zeroed(&b.memory, (size_t)table->column_count + 1, sizeof *needs);
    cf_object object = {.catalog = CATALOG_RELATION,
                        .oid = table->oid,
                        .kind = "table",
                        .schema = table->schema,
                        .name = table->name,
                        .table_oid = table->oid,
                        .parts = parts,
                        .needs = needs};
    char identity = table->replica_identity;

    for (int i = 0; parts && needs && i < table->column_count; i++) {
        parts[object.part_count++] = part_of(&b, table, &table->columns[i]);
        if (table->columns[i].base_type.kind == 'e')
            needs[object.need_count++] =
                (cf_need){.catalog = CATALOG_TYPE, .oid = (uint32_t)stand_in_enum_key(&table->columns[i])};
    }
    if (needs && table->ancestor_count > 0)
        needs[object.need_count++] = (cf_need){.catalog = CATALOG_RELATION, .oid = table->ancestors[0].oid};
    describe_partitioning(&b, table, &object.traits);
    draft_set(&b.memory, &object.traits, "replica_identity",
              identity == 'd'             ? NULL
              : identity == 'f'           ? "FULL"
              : has_identity_index(table) ? "USING INDEX"
                                          : "NOTHING");
    return finish(s, &b, &object);
}

static int key_column(const cf_table *table, int position)
{
    for (int i = 0; table && i < table->column_count; i++)
        if (table->columns[i].primary_key_position == position)
            return i;
    return -1;
}

/* Its name has the source's OID, so that no later rename or move can make two names meet. */
static const cf_object *finish_index(schema_diff *s, builder *b, const cf_table *table, uint32_t catalog,
                                     cf_traits traits)
{
    cf_need need = {.catalog = CATALOG_RELATION, .oid = table->oid};

    buffer_printf(&b->text, catalog == STAND_IN_KEY ? "pkey_%u" : "identity_%u", table->oid);
    return finish(s, b,
                  &(cf_object){.catalog = catalog,
                               .oid = table->oid,
                               .kind = catalog == STAND_IN_KEY ? "key" : "index",
                               .schema = table->schema,
                               .name = arena_take_text(&b->memory, &b->text),
                               .table = table->name,
                               .table_oid = table->oid,
                               .traits = traits,
                               .needs = &need,
                               .need_count = 1});
}

const cf_object *stand_in_key(schema_diff *s, const cf_table *table, const cf_table *parent)
{
    builder b = {0};
    cf_traits traits = {0};

    if (key_column(table, 1) < 0)
        return NULL;
    for (int position = 1, index; (index = key_column(table, position)) >= 0; position++) {
        buffer_string(&b.text, position > 1 ? ", " : "PRIMARY KEY (");
        escape_identifier(&b.text, table->columns[index].name);
    }
    buffer_string(&b.text, table->deferrable_key ? ") DEFERRABLE" : ")");
    set_text(&b, &traits, "definition");
    draft_set(&b.memory, &traits, "cloned", key_column(parent, 1) >= 0 ? "t" : NULL);
    return finish_index(s, &b, table, STAND_IN_KEY, traits);
}

const cf_object *stand_in_identity(schema_diff *s, const cf_table *table)
{
    builder b = {0};
    cf_traits traits = {0};

    if (!table || !has_identity_index(table))
        return NULL;
    for (int i = 0; i < table->key_count; i++) {
        buffer_string(&b.text, i ? ", " : "");
        escape_identifier(&b.text, table->columns[table->key[i]].name);
    }
    set_text(&b, &traits, "columns");
    draft_set(&b.memory, &traits, "replica_identity", "t");
    return finish_index(s, &b, table, STAND_IN_IDENTITY, traits);
}
