/* A small runner. Each TEST registers itself, and a failed CHECK ends that test. */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include "base/bytes.h"

typedef struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
} test_case;

void register_test(test_case *test);
__attribute__((noreturn)) void check_failed(const char *file, int line, const char *what, const char *more);

/* For calls to fill in. A failed check shows its message. */
extern cf_error error;

#define TEST(name)                                                                                                     \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void)                                                     \
    {                                                                                                                  \
        static test_case test = {#name, name, NULL};                                                                   \
        register_test(&test);                                                                                          \
    }                                                                                                                  \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition, error.message))
#define CHECK_TEXT(found, expected) check_text(__FILE__, __LINE__, found, expected)
#define CHECK_FAILS(call, words) CHECK(!(call) && strstr(error.message, words))

void check_text(const char *file, int line, const char *found, const char *expected);

/* Seeded anew for each test, from the environment's SEED or 1. */
uint64_t random_bits(void);
uint64_t random_below(uint64_t limit);

#endif
