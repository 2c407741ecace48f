/* Leaves out the objects, parts and traits that stand on unselected tables or excluded columns. */
#include "schema/object_selection.h"

#include <stdlib.h>

typedef struct table_verdict {
    bool is_table;
    bool left_out;
    bool loses_columns;
    int kept_count;
    int kept[]; /* column numbers, if it loses any */
} table_verdict;

static const table_verdict *judge_table(object_selection *s, uint32_t oid, cf_error *error)
{
    table_verdict *v = map_get(&s->tables, oid);
    cf_table table = {0};
    cf_column *columns = NULL;

    if (v || !s->find_table(s->context, oid, &table, &columns, error))
        return v;

    bool taken = columns && selector_takes_name(s->selector, &table);
    int all = table.column_count;

    if (taken)
        selector_exclude_columns(s->selector, &table, columns, NULL);

    bool loses = taken && table.column_count < all;
    int count = loses ? table.column_count : 0;

    if (!(v = map_ensure(&s->tables, oid, sizeof *v + (size_t)count * sizeof(int), error)))
        return NULL;
    *v = (table_verdict){columns != NULL, columns && !taken, loses, count};
    for (int i = 0; i < count; i++)
        v->kept[i] = columns[i].number;
    return v;
}

static bool keeps_column(const table_verdict *v, int number)
{
    for (int i = 0; i < v->kept_count; i++)
        if (v->kept[i] == number)
            return true;
    return !v->left_out && (!v->loses_columns || number <= 0);
}

static cf_traits without(arena *memory, cf_traits traits, const char *prefix)
{
    cf_trait *kept = arena_zeroed(memory, (size_t)traits.count, sizeof *kept);
    int count = 0;

    for (int i = 0; kept && i < traits.count; i++)
        if (strncmp(traits.items[i].name, prefix, strlen(prefix)) != 0)
            kept[count++] = traits.items[i];
    return (cf_traits){kept, count};
}

static bool is_name_character(char c)
{
    return (c & 0x80) || c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* It errs towards yes. A quote in the name is doubled in the text, so such a name is taken to be there. */
static bool mentions(const char *expression, const char *name)
{
    for (const char *at = expression; *name && (at = strstr(at, name)); at++)
        if ((at == expression || !is_name_character(at[-1])) && !is_name_character(at[strlen(name)]))
            return true;
    return strchr(name, '"') != NULL;
}

static bool is_excluded(const table_verdict *v, const cf_part *part)
{
    return !part_trait(part, "virtual") && !keeps_column(v, (int)part->number);
}

/* A stored column that is made of an excluded one becomes a plain one, since rows carry its values. */
static void drop_columns(arena *memory, const table_verdict *v, cf_object *table)
{
    cf_part *kept = arena_zeroed(memory, (size_t)table->part_count, sizeof *kept);
    int count = 0;

    for (int i = 0; kept && i < table->part_count; i++) {
        cf_part part = table->parts[i];
        const char *expression = part_trait(&part, "generated");
        bool loses_input = false;

        for (int j = 0; expression && !loses_input && j < table->part_count; j++)
            loses_input = is_excluded(v, &table->parts[j]) && mentions(expression, table->parts[j].name);
        if (loses_input)
            part.traits = without(memory, part.traits, "generated");
        if (!is_excluded(v, &part) && !(loses_input && part_trait(&part, "virtual")))
            kept[count++] = part;
    }
    table->parts = kept;
    table->part_count = count;
}

/* Another table may use a sequence, so that only loses its owner. A table can do without its parent. */
static bool judge_needs(object_selection *s, cf_object *object, bool *left_out, cf_error *error)
{
    bool is_plain_sequence = object_is(object, "sequence") && !object->table_oid;
    const cf_need *needs = object->needs;
    int count = object->need_count;
    cf_need *kept = arena_zeroed(&s->memory, (size_t)count, sizeof *kept);

    object->needs = kept;
    object->need_count = 0;
    for (const cf_need *need = needs; kept && need < needs + count; need++) {
        const table_verdict *v = NULL;

        if (need->catalog == CATALOG_RELATION && !(v = judge_table(s, need->oid, error)))
            return false;
        if (v && !keeps_column(v, need->column)) {
            if (is_plain_sequence) {
                object->traits = without(&s->memory, object->traits, "owned_by");
                continue;
            }
            *left_out |= !v->left_out || object->catalog == CATALOG_CONSTRAINT;
        }
        kept[object->need_count++] = *need;
    }
    return true;
}

bool object_select(object_selection *s, const cf_object *object, const cf_object **selected, cf_error *error)
{
    const table_verdict *own = NULL;
    cf_object copy = *object;
    bool left_out = false;

    *selected = selector_narrows_objects(s->selector) ? NULL : cf_object_retain(object);
    if (*selected || !object_is_ever_selected(object))
        return true;
    if (object->table_oid && !(own = judge_table(s, object->table_oid, error)))
        return false;
    if (own && (!own->is_table || own->left_out))
        return true;
    arena_reset(&s->memory);
    if (!object_is(object, "table") && !judge_needs(s, &copy, &left_out, error))
        return false;
    if (object_is(object, "table") && own && own->loses_columns)
        drop_columns(&s->memory, own, &copy);
    if (s->memory.failed)
        return fail_memory(error);
    return left_out || (*selected = cf_object_create(&copy, error));
}

void object_selection_free(object_selection *s)
{
    map_free(&s->tables, free);
    arena_free(&s->memory);
}
