/* What a spool writer is opened with. */
#ifndef SPOOL_SETTINGS_H
#define SPOOL_SETTINGS_H

#include <changefile/common.h>

typedef struct spool_settings {
    uint64_t seal_bytes;   /* 0 for the default */
    uint32_t seal_seconds; /* likewise */
    bool group_access;
    cf_observer observer; /* its log is told of each seal */
} spool_settings;

#endif
