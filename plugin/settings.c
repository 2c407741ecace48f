/* Sets the pinned settings and puts them back, inside a transaction or outside one. */
#include "settings.h"

#include "codec/value.h"

#include "access/xact.h"

struct saved_settings {
    int nest_level; /* 0 outside a transaction */
    char *before[PINNED_SETTING_COUNT];
};

saved_settings *settings_pin(void)
{
    saved_settings *saved = palloc0(sizeof *saved);

    /* In the SQL functions, the caller's transaction puts them back, also after an error. */
    saved->nest_level = IsTransactionState() ? NewGUCNestLevel() : 0;
    for (int i = 0; i < PINNED_SETTING_COUNT; i++) {
        saved->before[i] = pstrdup(GetConfigOption(pinned_settings[i].name, false, false));
        set_config_option(pinned_settings[i].name, pinned_settings[i].value, PGC_USERSET, PGC_S_SESSION,
                          saved->nest_level ? GUC_ACTION_SAVE : GUC_ACTION_SET, true, 0, false);
    }
    return saved;
}

void settings_restore(saved_settings *saved)
{
    if (saved->nest_level)
        AtEOXact_GUC(true, saved->nest_level);
    for (int i = 0; !saved->nest_level && i < PINNED_SETTING_COUNT; i++)
        SetConfigOption(pinned_settings[i].name, saved->before[i], PGC_USERSET, PGC_S_SESSION);
}
