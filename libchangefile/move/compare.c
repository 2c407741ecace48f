/* Placeholder, to be replaced before this branch lands. */
#include <changefile/compare.h>
bool cf_compare(const cf_compare_options *options, cf_compare_result *result, cf_error *error)
{
    (void)options;
    (void)error;
    *result = (cf_compare_result){0};
    return true;
}
