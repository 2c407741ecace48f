/* Decides what of the catalogs goes into a table's description. It holds nothing, so a lookup may throw. */
#include "schema/describe.h"

#include "codec/frame.h"
#include "codec/table.h"
#include "codec/value.h"

bool describe_ancestors(const describer *d)
{
    cf_table *table = d->table;
    uint32_t child = table->oid;

    for (bool is_partition = true; is_partition;) {
        size_t size = (size_t)table->ancestor_count * sizeof(cf_ancestor);
        cf_ancestor parent = {0};

        if (!d->lookups->parent(d->context, child, &parent, &is_partition))
            return false;
        if (!parent.oid)
            break;

        cf_ancestor *ancestors = d->lookups->allocate(d->context, size + sizeof parent);
        if (!ancestors)
            return false;
        if (size > 0)
            memcpy(ancestors, table->ancestors, size);
        ancestors[table->ancestor_count++] = parent;
        table->ancestors = ancestors;
        child = parent.oid;
    }
    return true;
}

/* Only its type knows how to print a modifier. */
static bool add_arguments(const describer *d, uint32_t type, cf_type_name *name)
{
    const char *text = d->lookups->type_text(d->context, type, name->modifier);
    const char *opening = text ? strrchr(text, '(') : NULL;

    if (!opening)
        return text != NULL;

    size_t size = strcspn(opening + 1, ")");
    char *arguments = d->lookups->allocate(d->context, size + 1);
    if (!arguments)
        return false;
    arguments[size] = '\0';
    name->arguments = memcpy(arguments, opening + 1, size);
    return true;
}

/* `*type` is the one that is named: of an array, the element. */
static bool name_type(const describer *d, uint32_t oid, int32_t modifier, cf_type_name *name, type_row *type)
{
    if (!d->lookups->type(d->context, oid, type))
        return false;

    /* int2vector and oidvector, which are stored plain, have a text of their own. */
    bool array = type->element && type->storage != 'p';
    if (array && !d->lookups->type(d->context, type->element, type))
        return false;
    *name = (cf_type_name){type->schema, type->name, array, type->kind, modifier, ""};
    return modifier < 0 || type_is_builtin(name) || add_arguments(d, type->oid, name);
}

bool describe_column(const describer *d, const attribute_row *attribute)
{
    if (attribute->generated == 'v' && !d->with_virtual)
        return true;

    cf_column *column = &d->columns[d->table->column_count++];
    type_row type;

    *column = (cf_column){.name = attribute->name,
                          .number = attribute->number,
                          .not_null = attribute->not_null,
                          .generated = attribute->generated != 0,
                          .identity = attribute->identity};
    if (!name_type(d, attribute->type, attribute->modifier, &column->type, &type))
        return false;
    for (column->base_type = column->type; type.kind == 'd' && !column->base_type.array;)
        if (!name_type(d, type.base, type.base_modifier, &column->base_type, &type))
            return false;
    column->storage = type_storage(&column->base_type);
    return type.kind != 'e' || (column->labels = d->lookups->labels(d->context, type.oid, &column->label_count));
}

void describe_index(const describer *d, const index_row *index)
{
    char identity = d->table->replica_identity;
    bool is_identity = index->valid && index->immediate &&
                       (identity == 'd' ? index->primary : identity == 'i' && index->replica_identity);

    d->table->deferrable_key |= index->primary && !index->immediate;
    for (int i = 0; i < index->key_count; i++) {
        int column = table_column_numbered(d->table, index->key[i]);

        if (column >= 0 && index->primary)
            d->columns[column].primary_key_position = i + 1;
        if (column >= 0 && is_identity)
            d->columns[column].in_replica_identity = true;
    }
}

static size_t added_value_size(const cf_column *column)
{
    return column->added_value.cell == CF_BYTES ? column->added_value.size : 0;
}

static size_t labels_size(const cf_column *column)
{
    enum { LABEL_OVERHEAD = 12 };
    size_t size = 0;

    for (int i = 0; i < column->label_count; i++)
        size += LABEL_OVERHEAD + strlen(column->labels[i].name);
    return size;
}

bool describe_trim(const cf_table *table, cf_column *columns, column_flaw *flaw)
{
    cf_column *largest = NULL;
    size_t most = 0;
    size_t total = 0;

    for (int i = 0; i < table->column_count; i++) {
        size_t size = added_value_size(&columns[i]) + labels_size(&columns[i]);

        total += size;
        largest = size >= most ? &columns[i] : largest;
        most = size > most ? size : most;
    }
    if (!largest || total <= DEFINITION_SIZE_LIMIT)
        return false;
    if (added_value_size(largest) * 2 > most) {
        *flaw = (column_flaw){largest->number, true, "its default is too large for the table's definition"};
        largest->added_value = value_without(largest->storage, CF_NULL);
    } else {
        *flaw = (column_flaw){largest->number, false, "its labels are too many for the table's definition"};
        largest->label_count = 0;
    }
    return true;
}
