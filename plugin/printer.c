/*
 * The text of types that are not stored natively. Enums, and arrays and ranges of common types, are printed here,
 * several times faster than by their output functions and to the same bytes.
 */
#include "datum.h"

#include "report.h"

#include "codec/table.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

typedef enum printer_kind { BY_OUTPUT_FUNCTION, AS_NATIVE, AS_ENUM, AS_ARRAY, AS_RANGE } printer_kind;

struct printer {
    printer_kind kind;
    FmgrInfo output;
    cf_type storage;
    cf_enum_label *labels; /* by OID */
    int label_count;
    printer *element;
    int16 element_length;
    bool element_by_value;
    char element_alignment;
    TypeCacheEntry *range;
    buffer scratch; /* an element's text, before it is quoted */
};

static cf_type native_storage(Oid type)
{
    for (int storage = CF_BOOL; storage <= CF_JSONB; storage++)
        if (storage_rules[storage].oid == type)
            return (cf_type)storage;
    return type == VARCHAROID || type == BPCHAROID ? CF_TEXT : CF_OTHER;
}

static int compare_oids(const void *a, const void *b)
{
    Oid first = ((const cf_enum_label *)a)->oid;
    Oid second = ((const cf_enum_label *)b)->oid;

    return (first > second) - (first < second);
}

static void free_scratch(void *p)
{
    buffer_free(&((printer *)p)->scratch);
}

static void use_element(printer *p, printer_kind kind, Oid type, const cf_column *column)
{
    p->element = printer_create(type, column);
    if (p->element->kind != AS_NATIVE && p->element->kind != AS_ENUM)
        return;
    p->kind = kind;
    get_typlenbyvalalign(type, &p->element_length, &p->element_by_value, &p->element_alignment);
    release_with_context(CurrentMemoryContext, free_scratch, p);
    release_with_context(CurrentMemoryContext, free_scratch, p->element);
}

printer *printer_create(Oid type, const cf_column *column)
{
    printer *p = palloc0(sizeof *p);
    Oid function;
    bool is_varlena;

    type = getBaseType(type);
    getTypeOutputInfo(type, &function, &is_varlena);
    fmgr_info(function, &p->output);
    p->storage = native_storage(type);
    if (p->storage != CF_OTHER) {
        p->kind = AS_NATIVE;
    } else if (type_is_enum(type) && column->label_count > 0) {
        size_t size = (size_t)column->label_count * sizeof *p->labels;

        p->kind = AS_ENUM;
        p->label_count = column->label_count;
        p->labels = memcpy(palloc(size), column->labels, size);
        qsort(p->labels, (size_t)p->label_count, sizeof *p->labels, compare_oids);
    } else if (column->base_type.array && OidIsValid(get_element_type(type)) &&
               get_typstorage(type) != TYPSTORAGE_PLAIN) {
        use_element(p, AS_ARRAY, get_element_type(type), column);
    } else if (type_is_range(type) && type < FirstGenbkiObjectId) {
        p->range = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
        use_element(p, AS_RANGE, p->range->rngelemtype->type_id, column);
    }
    return p;
}

static const char *label_of(printer *p, Datum datum)
{
    cf_enum_label key = {DatumGetObjectId(datum), NULL};
    const cf_enum_label *found = bsearch(&key, p->labels, (size_t)p->label_count, sizeof key, compare_oids);

    return found ? found->name : OutputFunctionCall(&p->output, datum);
}

static span element_text(printer *p, Datum datum)
{
    printer *element = p->element;

    if (element->kind == AS_ENUM)
        return span_of(label_of(element, datum));
    element->scratch.size = 0;

    cf_value value = datum_to_value(datum, element->storage, NULL, &element->scratch);
    if (value.cell == CF_BYTES && !value.bytes)
        value.bytes = element->scratch.data;

    span text = value_text(&p->scratch, &value);
    if (p->scratch.failed)
        report_out_of_memory();
    return text;
}

enum { QUOTED_IN_ARRAY = 1, QUOTED_IN_RANGE = 2, QUOTED = 3, ESCAPED = 7 };

static const uint8 character_classes[256] = {
    ['"'] = ESCAPED,         ['\\'] = ESCAPED,        [','] = QUOTED,          [' '] = QUOTED,
    ['\t'] = QUOTED,         ['\n'] = QUOTED,         ['\r'] = QUOTED,         ['\v'] = QUOTED,
    ['\f'] = QUOTED,         ['{'] = QUOTED_IN_ARRAY, ['}'] = QUOTED_IN_ARRAY, ['('] = QUOTED_IN_RANGE,
    [')'] = QUOTED_IN_RANGE, ['['] = QUOTED_IN_RANGE, [']'] = QUOTED_IN_RANGE,
};

static void append_element(buffer *out, printer *p, Datum datum)
{
    cf_type storage = p->element->storage;

    if (storage >= CF_INT2 && storage <= CF_INT8) {
        append_integer(out, storage == CF_INT8   ? DatumGetInt64(datum)
                            : storage == CF_INT4 ? DatumGetInt32(datum)
                                                 : DatumGetInt16(datum));
        return;
    }

    span text = element_text(p, datum);
    unsigned classes = 0;
    for (size_t i = 0; i < text.size; i++)
        classes |= character_classes[(uint8)text.data[i]];
    if (text.size > 0 && !(classes & (p->kind == AS_ARRAY ? QUOTED_IN_ARRAY : QUOTED_IN_RANGE)) &&
        !(text.size == 4 && pg_strncasecmp(text.data, "NULL", 4) == 0)) {
        buffer_append(out, text.data, text.size);
        return;
    }

    /* The bounds of built-in ranges have no character to escape. */
    buffer_char(out, '"');
    if (classes != ESCAPED)
        buffer_append(out, text.data, text.size);
    for (size_t i = 0; classes == ESCAPED && i < text.size; i++) {
        if (character_classes[(uint8)text.data[i]] == ESCAPED)
            buffer_char(out, '\\');
        buffer_char(out, text.data[i]);
    }
    buffer_char(out, '"');
}

typedef struct array_walk {
    const ArrayType *array;
    const char *data;
    const bits8 *nulls;
    int index;
} array_walk;

static void append_dimension(buffer *out, printer *p, array_walk *walk, int dimension)
{
    buffer_char(out, '{');
    for (int i = 0; i < ARR_DIMS(walk->array)[dimension]; i++) {
        if (i > 0)
            buffer_char(out, ',');
        if (dimension + 1 < ARR_NDIM(walk->array)) {
            append_dimension(out, p, walk, dimension + 1);
            continue;
        }
        if (walk->nulls && !(walk->nulls[walk->index / 8] >> walk->index % 8 & 1)) {
            buffer_string(out, "NULL");
        } else {
            append_element(out, p, fetch_att(walk->data, p->element_by_value, p->element_length));
            walk->data = att_addlength_pointer(walk->data, p->element_length, walk->data);
            walk->data = (const char *)att_align_nominal(walk->data, p->element_alignment);
        }
        walk->index++;
    }
    buffer_char(out, '}');
}

static void append_array(buffer *out, printer *p, ArrayType *array)
{
    bool shows_bounds = false;

    if (ARR_NDIM(array) == 0) {
        buffer_string(out, "{}");
        return;
    }
    for (int i = 0; i < ARR_NDIM(array); i++)
        shows_bounds |= ARR_LBOUND(array)[i] != 1;
    for (int i = 0; shows_bounds && i < ARR_NDIM(array); i++)
        buffer_printf(out, "[%d:%d]%s", ARR_LBOUND(array)[i], ARR_LBOUND(array)[i] + ARR_DIMS(array)[i] - 1,
                      i + 1 == ARR_NDIM(array) ? "=" : "");
    append_dimension(out, p, &(array_walk){array, ARR_DATA_PTR(array), ARR_NULLBITMAP(array), 0}, 0);
}

static void append_range(buffer *out, printer *p, const RangeType *range)
{
    RangeBound lower;
    RangeBound upper;
    bool empty;

    range_deserialize(p->range, range, &lower, &upper, &empty);
    if (empty) {
        buffer_string(out, "empty");
        return;
    }
    buffer_char(out, lower.inclusive ? '[' : '(');
    if (!lower.infinite)
        append_element(out, p, lower.val);
    buffer_char(out, ',');
    if (!upper.infinite)
        append_element(out, p, upper.val);
    buffer_char(out, upper.inclusive ? ']' : ')');
}

void printer_append(buffer *out, printer *p, Datum datum)
{
    if (p->kind == AS_ARRAY)
        append_array(out, p, DatumGetArrayTypeP(datum));
    else if (p->kind == AS_RANGE)
        append_range(out, p, DatumGetRangeTypeP(datum));
    else
        buffer_string(out, p->kind == AS_ENUM ? label_of(p, datum) : OutputFunctionCall(&p->output, datum));
}
