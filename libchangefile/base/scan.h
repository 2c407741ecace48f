/* Takes small pieces of typed text, in ASCII whatever the locale. Each call moves `*at` past what it took. */
#ifndef BASE_SCAN_H
#define BASE_SCAN_H

#include <stdbool.h>
#include <string.h>

#define BLANKS " \t\r\n"

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool is_letter(char c)
{
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static inline const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static inline bool take_one_of(const char **at, const char *choices)
{
    bool found = **at && strchr(choices, **at);

    *at += found;
    return found;
}

/* `most` is at most 9. */
static inline bool take_number(const char **at, int fewest, int most, int *number)
{
    int digits = 0;

    for (*number = 0; digits < most && is_digit((*at)[digits]); digits++)
        *number = *number * 10 + ((*at)[digits] - '0');
    if (digits < fewest)
        return false;
    *at += digits;
    return true;
}

/* One of the lower-case `words`, which have spaces between them: whole, in any case, and with the blanks after it. */
static inline bool take_word(const char **at, const char *words)
{
    for (const char *word = words; *word; word = skip_blanks(word)) {
        const char *text = *at;

        for (; *word > ' ' && *word == ascii_lower(*text); word++)
            text++;
        if (*word <= ' ' && !is_letter(*text)) {
            *at = skip_blanks(text);
            return true;
        }
        word += strcspn(word, " ");
    }
    return false;
}

#endif
