/* Objects and their changes, in a few words for people. All of it is safe in a terminal. */
#ifndef RENDER_OBJECT_WORDS_H
#define RENDER_OBJECT_WORDS_H

#include "render/text.h"

#include <changefile/change.h>

/* Such as `index public.i on t`. */
void append_object_name(cf_text *text, buffer *out, const cf_object *object, const char *encoding);

/*
 * What a CF_OBJECT says, or false if that is nothing. With `is_told`, it leaves out what the line for the table's
 * CF_SCHEMA has said.
 */
bool append_object_change(cf_text *text, buffer *out, const cf_change *change, bool is_told);

#endif
