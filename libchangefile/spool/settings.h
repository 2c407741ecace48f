/* What a spool writer is opened with. */
#ifndef SPOOL_SETTINGS_H
#define SPOOL_SETTINGS_H

#include "codec/frame.h"

typedef struct spool_settings {
    uint64_t seal_bytes;   /* 0 for the default */
    uint32_t seal_seconds; /* likewise */
    bool group_access;
    cf_observer observer; /* its log is told of each seal */
    frame_helper helper;
} spool_settings;

#endif
