/* Types are known by name, and a domain by what it rests on. */
#include "render/value_form.h"

#include "codec/table.h"

static bool is_named(const cf_type_name *type, const char *name)
{
    return type->kind == 'b' && strcmp(type->name, name) == 0;
}

static bool has_commas(const cf_type_name *element)
{
    if (type_is_builtin(element))
        return !is_named(element, "box");
    return (element->kind != 'b' && element->kind != 'd') || is_named(element, "citext") ||
           is_named(element, "hstore") || is_named(element, "ltree");
}

value_form form_of(const cf_column *column)
{
    static const struct {
        const char *name;
        cf_type type;
        special_type special;
    } builtins[] = {{"money", CF_NUMERIC, IS_MONEY},
                    {"oid", CF_INT8, NOT_SPECIAL},
                    {"bit", CF_OTHER, IS_BITS},
                    {"point", CF_OTHER, IS_POINT},
                    {"timetz", CF_OTHER, IS_TIMETZ}};
    cf_type_name element = column->base_type;
    value_form form = {column->storage, NOT_SPECIAL, element.modifier, false};

    element.array = false;
    if (form.type != CF_OTHER || (column->base_type.array && !has_commas(&element)))
        return form;
    form.is_array = column->base_type.array;

    /* CREATE TABLE AS can make a bit with no length, whose bytes would not tell 1 from 01. */
    if (is_named(&element, "bit") && element.modifier < 0)
        return form;
    for (size_t i = 0; i < LENGTH(builtins) && type_is_builtin(&element); i++)
        if (is_named(&element, builtins[i].name))
            return (value_form){builtins[i].type, builtins[i].special, form.modifier, form.is_array};
    form.type = form.is_array ? type_storage(&element) : CF_OTHER;
    form.special = is_named(&element, "hstore") ? IS_HSTORE : NOT_SPECIAL;
    return form;
}

/* Under the pinned settings it prints as -$1,234.50. */
static span amount_of(span money, arena *memory)
{
    char *amount = arena_alloc(memory, money.size + 1);
    size_t size = 0;

    for (size_t i = 0; amount && i < money.size; i++)
        if (money.data[i] != '$' && money.data[i] != ',')
            amount[size++] = money.data[i];
    return (span){amount ? amount : "", size};
}

bool form_read(const value_form *form, span text, arena *memory, cf_value *value)
{
    return value_from_text(form->type, form->special == IS_MONEY ? amount_of(text, memory) : text, memory, value);
}
