/* Pins the settings under which values are printed. */
#ifndef PLUGIN_SETTINGS_H
#define PLUGIN_SETTINGS_H

#include "compat.h"

typedef struct saved_settings saved_settings;

saved_settings *settings_pin(void);
void settings_restore(saved_settings *saved);

#endif
