/* Making a new spool ready, with its slot and snapshot. */
#ifndef CAPTURE_BEGIN_H
#define CAPTURE_BEGIN_H

#include "capture/source.h"
#include "spool/writer.h"

#include <changefile/capture.h>

bool capture_begin(capture_source *source, spool_writer *spool, const cf_capture_options *options, cf_error *error);

#endif
