/* Tables and their changes, in a few words for people. */
#ifndef RENDER_DIFFERENCE_H
#define RENDER_DIFFERENCE_H

#include "render/text.h"

/* False if nothing differs. */
bool append_difference(cf_text *text, buffer *out, const cf_table *before, const cf_table *after);
void append_column_list(cf_text *text, buffer *out, const cf_table *table);

#endif
