/* Some builds of PostgreSQL 18 include this header, which glibc no longer has. It is searched last. */
#include <locale.h>
