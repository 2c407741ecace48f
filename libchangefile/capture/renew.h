/* Giving a spool that is ready another selection, or another slot. The source must be connected. */
#ifndef CAPTURE_RENEW_H
#define CAPTURE_RENEW_H

#include "capture/heal.h"

/* It does nothing if the spool has the identity's selection, which is that of `options`. */
bool renew_selection(capture_source *source, spool_writer *spool, option_list options, cf_error *error);

/* A reseed. */
bool renew_slot(healing *h, option_list options, arena *memory, cf_error *error);

#endif
