/* What a column's values mean to other systems, which is more than how they are stored. */
#ifndef RENDER_VALUE_FORM_H
#define RENDER_VALUE_FORM_H

#include "codec/value.h"

#include <changefile/table.h>

typedef enum special_type { NOT_SPECIAL, IS_MONEY, IS_BITS, IS_POINT, IS_TIMETZ, IS_HSTORE } special_type;

/* Of an array, the first three tell of its elements. */
typedef struct value_form {
    cf_type type; /* money is a numeric, and an oid a bigint */
    special_type special;
    int32_t modifier;
    bool is_array; /* false too where it is not known what divides the elements */
} value_form;

value_form form_of(const cf_column *column);

/* From the text of a value or an element, as value_from_text does. */
bool form_read(const value_form *form, span text, arena *memory, cf_value *value);

#endif
