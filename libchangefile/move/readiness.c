/* Placeholder, to be replaced before this branch lands. */
#include "move/readiness.h"
bool readiness_check(const readiness *r, cf_error *error)
{
    (void)r;
    (void)error;
    return true;
}
bool readiness_report_uncarried(const cf_clone_options *options, option_list selection, cf_error *error)
{
    (void)options;
    (void)selection;
    (void)error;
    return true;
}
