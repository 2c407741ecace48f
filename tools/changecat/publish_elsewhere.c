/* Hands the publish command to changecat-publish, which is installed beside this program. */
#include "publish.h"
#include "terminal.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define SUFFIX "-publish"

int run_publish(const arguments *args)
{
    char path[PATH_MAX] = "";
    cf_error error = {.code = CF_ERROR_REFUSED,
                      .hint = "Install the package changecat-kafka, or install librdkafka-dev and build again."};

    if (readlink("/proc/self/exe", path, sizeof path - sizeof SUFFIX) > 0) {
        memcpy(path + strlen(path), SUFFIX, sizeof SUFFIX);
        execv(path, args->program_arguments);
    }
    snprintf(error.message, sizeof error.message, "publish needs the program %.900s: %s", safe_text(path, ""),
             strerror(errno));
    return report(&error);
}
