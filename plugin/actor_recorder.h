/* In every backend: writes each transaction's actor to the WAL, just before its commit. */
#ifndef PLUGIN_ACTOR_RECORDER_H
#define PLUGIN_ACTOR_RECORDER_H

#include "compat.h"

void actor_recorder_define_settings(void);

/* Only while shared_preload_libraries is loaded. */
void actor_recorder_install(void);

#endif
