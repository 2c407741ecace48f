/* What happens when the library is loaded. */
#include "actor_recorder.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    DefineCustomStringVariable("pgrepack_fmt.spool_directory",
                               "Directory under which the in-server worker keeps its spools.",
                               "A relative path is taken from the data directory.", &spool_directory_setting,
                               "pgrepack_fmt", PGC_SIGHUP, 0, NULL, NULL, NULL);
    actor_recorder_define_settings();
    compat_reserve_setting_prefix("pgrepack_fmt");
    if (process_shared_preload_libraries_in_progress) {
        launcher_register();
        actor_recorder_install();
    }
}
