/* Prints enums, and arrays and ranges of common types, as their output functions do but several times faster. */
#include "type_output.h"

#include "datum.h"
#include "report.h"
#include "text_limit.h"

#include "codec/table.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

typedef enum output_kind { BY_OUTPUT_FUNCTION, AS_NATIVE, AS_ENUM, AS_ARRAY, AS_RANGE } output_kind;

struct type_output {
    output_kind kind;
    FmgrInfo function;
    cf_type storage;
    cf_enum_label *labels; /* by OID */
    int label_count;
    type_output *element;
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

static void free_scratch(void *output)
{
    buffer_free(&((type_output *)output)->scratch);
}

static void use_element(type_output *output, output_kind kind, Oid type, const cf_column *column)
{
    output->element = type_output_create(type, column);
    if (output->element->kind != AS_NATIVE && output->element->kind != AS_ENUM)
        return;
    output->kind = kind;
    get_typlenbyvalalign(type, &output->element_length, &output->element_by_value, &output->element_alignment);
    release_with_context(CurrentMemoryContext, free_scratch, output);
    release_with_context(CurrentMemoryContext, free_scratch, output->element);
}

type_output *type_output_create(Oid type, const cf_column *column)
{
    type_output *output = palloc0(sizeof *output);
    Oid function;
    bool is_varlena;

    type = getBaseType(type);
    getTypeOutputInfo(type, &function, &is_varlena);
    fmgr_info(function, &output->function);
    output->storage = native_storage(type);
    if (output->storage != CF_OTHER) {
        output->kind = AS_NATIVE;
    } else if (type_is_enum(type) && column->label_count > 0) {
        size_t size = (size_t)column->label_count * sizeof *output->labels;

        output->kind = AS_ENUM;
        output->label_count = column->label_count;
        output->labels = memcpy(palloc(size), column->labels, size);
        qsort(output->labels, (size_t)output->label_count, sizeof *output->labels, compare_oids);
    } else if (column->base_type.array && OidIsValid(get_element_type(type)) &&
               get_typstorage(type) != TYPSTORAGE_PLAIN) {
        use_element(output, AS_ARRAY, get_element_type(type), column);
    } else if (type_is_range(type) && type < FirstGenbkiObjectId) {
        output->range = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
        use_element(output, AS_RANGE, output->range->rngelemtype->type_id, column);
    }
    return output;
}

bool type_output_calls_function(const type_output *output)
{
    return output->kind == BY_OUTPUT_FUNCTION;
}

static const char *label_of(type_output *output, Datum datum)
{
    cf_enum_label key = {DatumGetObjectId(datum), NULL};
    const cf_enum_label *found = bsearch(&key, output->labels, (size_t)output->label_count, sizeof key, compare_oids);

    return found ? found->name : OutputFunctionCall(&output->function, datum);
}

static span element_text(type_output *output, Datum datum)
{
    type_output *element = output->element;

    if (element->kind == AS_ENUM)
        return span_of(label_of(element, datum));
    element->scratch.size = 0;

    cf_value value;
    datum_to_value(datum, element->storage, false, &element->scratch, &value);
    if (value.cell == CF_BYTES && !value.bytes)
        value.bytes = element->scratch.data;

    span text = value_text(&output->scratch, &value);
    if (output->scratch.failed)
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

static void append_element(buffer *out, type_output *output, Datum datum)
{
    cf_type storage = output->element->storage;

    if (storage >= CF_INT2 && storage <= CF_INT8) {
        append_integer(out, storage == CF_INT8   ? DatumGetInt64(datum)
                            : storage == CF_INT4 ? DatumGetInt32(datum)
                                                 : DatumGetInt16(datum));
        return;
    }

    check_text_growth(out);

    span text = element_text(output, datum);
    unsigned classes = 0;
    for (size_t i = 0; i < text.size; i++)
        classes |= character_classes[(uint8)text.data[i]];
    if (text.size > 0 && !(classes & (output->kind == AS_ARRAY ? QUOTED_IN_ARRAY : QUOTED_IN_RANGE)) &&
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

static void append_dimension(buffer *out, type_output *output, array_walk *walk, int dimension)
{
    buffer_char(out, '{');
    for (int i = 0; i < ARR_DIMS(walk->array)[dimension]; i++) {
        if (i > 0)
            buffer_char(out, ',');
        if (dimension + 1 < ARR_NDIM(walk->array)) {
            append_dimension(out, output, walk, dimension + 1);
            continue;
        }
        if (walk->nulls && !(walk->nulls[walk->index / 8] >> walk->index % 8 & 1)) {
            buffer_string(out, "NULL");
        } else {
            append_element(out, output, fetch_att(walk->data, output->element_by_value, output->element_length));
            walk->data = att_addlength_pointer(walk->data, output->element_length, walk->data);
            walk->data = (const char *)att_align_nominal(walk->data, output->element_alignment);
        }
        walk->index++;
    }
    buffer_char(out, '}');
}

static void append_array(buffer *out, type_output *output, ArrayType *array)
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
    append_dimension(out, output, &(array_walk){array, ARR_DATA_PTR(array), ARR_NULLBITMAP(array), 0}, 0);
}

static void append_range(buffer *out, type_output *output, const RangeType *range)
{
    RangeBound lower;
    RangeBound upper;
    bool empty;

    range_deserialize(output->range, range, &lower, &upper, &empty);
    if (empty) {
        buffer_string(out, "empty");
        return;
    }
    buffer_char(out, lower.inclusive ? '[' : '(');
    if (!lower.infinite)
        append_element(out, output, lower.val);
    buffer_char(out, ',');
    if (!upper.infinite)
        append_element(out, output, upper.val);
    buffer_char(out, upper.inclusive ? ']' : ')');
}

void type_output_append(buffer *out, type_output *output, Datum datum)
{
    if (output->kind == AS_ARRAY)
        append_array(out, output, DatumGetArrayTypeP(datum));
    else if (output->kind == AS_RANGE)
        append_range(out, output, DatumGetRangeTypeP(datum));
    else
        buffer_string(out,
                      output->kind == AS_ENUM ? label_of(output, datum) : OutputFunctionCall(&output->function, datum));
}
