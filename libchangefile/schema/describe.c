/* Decides what of the catalogs goes into a table's description. It holds nothing, so a lookup may throw. */
#include "schema/describe.h"

#include "codec/table.h"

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
