/* The text of a jsonb datum. */
#ifndef PLUGIN_JSONB_TEXT_H
#define PLUGIN_JSONB_TEXT_H

#include "compat.h"

#include "base/buffer.h"

void jsonb_append_text(buffer *out, Datum datum);

#endif
