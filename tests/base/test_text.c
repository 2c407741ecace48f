/* Times, LSNs, escapes, encodings and maps. */
#include "harness/samples.h"

#include "base/charset.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/map.h"
#include "schema/type.h"

#include <stdlib.h>

static const char *parsed_time(const char *text)
{
    static cf_label label;
    cf_time time;

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    if (!cf_time_parse(text, &time, &error))
        return NULL;
    label = cf_time_label(time);
    return label.text;
}

TEST(times_as_people_type_them)
{
    static const char *const same[] = {"2027-01-02 14:05",     " 2027-1-2T14:05:00 ",         "2027/01/02 2:05 PM",
                                       "2027-01-02t13:05z",    "2027-01-02 18:35:00.0+05:30", "2027-01-02 08:05 -0500",
                                       "2027-01-02 14:05 cet", "2027-01-02 13:05 UTC"};

    for (size_t i = 0; i < LENGTH(same); i++)
        CHECK_TEXT(parsed_time(same[i]), "2027-01-02 14:05:00.000000+01");
    CHECK_TEXT(parsed_time("2027-07-01"), "2027-07-01 00:00:00.000000+02");
    CHECK_TEXT(parsed_time("2027-10-31 02:30:00,25 CEST"), "2027-10-31 02:30:00.250000+02");
    CHECK(strstr(parsed_time("14:05"), " 14:05:00") && strstr(parsed_time("yesterday 9:00"), " 09:00:00") &&
          parsed_time("NOW"));
    CHECK_FAILS(parsed_time("2027-10-31 02:30"), "occurred twice");
    CHECK_FAILS(parsed_time("2027-03-28 02:30"), "never occurred");
    CHECK_FAILS(parsed_time("01/02/2027"), "ambiguous");
    CHECK_FAILS(parsed_time("2027-02-30"), "does not exist");
    CHECK_FAILS(parsed_time("14:05 IST"), "not the local one");
    CHECK_FAILS(parsed_time("25:00"), "not a valid time");
    CHECK_FAILS(parsed_time(""), "not a valid time");
}

TEST(times_in_words)
{
    static const char *const two[] = {"2pm",          "2 PM",          "2:00 p.m.",   "at 2pm",
                                      "today, 14:00", "20270102T1400", "2027-1-2 2pm"};
    static const char *const bad[] = {"14",         "13pm",     "5 ago",    "-1 hour ago",
                                      "1 hour",     "ago",      "24:00:01", "1 hour ago now",
                                      "9999 y ago", "today at", "nowadays", "2 fortnights ago"};
    static const struct {
        const char *text;
        int64_t minutes;
    } past[] = {{"1 hour ago", 60},   {"90min ago", 90},     {"1h30m ago", 90}, {"An Hour AGO", 60},
                {"2 days ago", 2880}, {"1.5 hours ago", 90}, {"1:30 ago", 90},  {"a day, 2 hours and 1m ago", 1561}};
    cf_time time, other;

    for (size_t i = 0; i < LENGTH(two); i++)
        CHECK(parsed_time(two[i]) && strstr(parsed_time(two[i]), " 14:00:00.000000"));
    for (size_t i = 0; i < LENGTH(bad); i++)
        CHECK(!parsed_time(bad[i]) && strstr(error.hint, "1 hour ago"));
    for (size_t i = 0; i < LENGTH(past); i++) {
        cf_time before = cf_time_now();

        CHECK(cf_time_parse(past[i].text, &time, &error));
        time += past[i].minutes * 60 * MICROSECONDS;
        CHECK(time >= before && time <= cf_time_now());
    }
    CHECK(cf_time_parse("Yesterday at 2PM", &time, &error) && cf_time_parse("yesterday 14:00", &other, &error));
    CHECK(time == other && time < cf_time_now());
    CHECK(cf_time_parse("1 month ago", &time, &error));
    time = (cf_time_now() - time) / (86400 * MICROSECONDS);
    CHECK(time >= 28 && time <= 31);
}

TEST(a_missing_converter_is_noticed_once_it_is_needed)
{
    charset c = {0};

    charset_to_utf8(&c, "NO_SUCH", span_of("plain"));
    charset_to_utf8(&c, "SQL_ASCII", span_of("caf\xe9"));
    CHECK(charset_check(&c, &error));
    charset_to_utf8(&c, "NO_SUCH", span_of("caf\xe9"));
    CHECK_FAILS(charset_check(&c, &error), "NO_SUCH");
    charset_free(&c);
}

TEST(lsns)
{
    cf_lsn lsn;

    CHECK(cf_lsn_parse(" 1a/00b3748\n", &lsn));
    CHECK_TEXT(cf_lsn_label(lsn).text, "1A/B3748");
    CHECK_TEXT(cf_lsn_label(0).text, "0/0");
    CHECK(!cf_lsn_parse("1/", &lsn) && !cf_lsn_parse("1/123456789", &lsn) && !cf_lsn_parse("01/02/2027", &lsn));
}

TEST(escapes)
{
    span text = span_of("long enough: \"\\\n\x1b\xc3\xa9\xff'\xc2\x9b");
    buffer out = {0};

    escape_json_text(&out, text);
    escape_terminal(&out, text, '\'');
    escape_literal(&out, text);
    escape_identifier(&out, "a\"\\\n");
    CHECK_TEXT(buffer_text(&out), "\"long enough: \\\"\\\\\\n\\u001b\xc3\xa9\\udcff'\xc2\x9b\""
                                  "'long enough: \"\\\\\\n\\x1b\xc3\xa9\\xff''\\u009b'"
                                  "E'long enough: \"\\\\\\n\\033\xc3\xa9\xff''\xc2\x9b'"
                                  "U&\"a\"\"\\\\\\000A\"");
    buffer_free(&out);
}

TEST(bounds_hold_only_constants)
{
    static const char *const good[] = {"DEFAULT", "FOR VALUES IN ('it''s', NULL, 1.5)",
                                       "FOR VALUES FROM (MINVALUE) TO (true)",
                                       "FOR VALUES WITH (modulus 2, remainder 1)"};
    static const char *const bad[] = {"",
                                      "DEFAULT; DROP",
                                      "FOR VALUES IN (f())",
                                      "FOR VALUES IN ('a)",
                                      "FOR VALUES IN (1) --",
                                      "FOR VALUES FROM (1)",
                                      "FOR VALUES IN ("};
    buffer out = {0};

    for (size_t i = 0; i < LENGTH(good); i++, out.size = 0) {
        CHECK(bound_append_sql(&out, good[i]));
        CHECK_TEXT(buffer_text(&out), good[i]);
    }
    for (size_t i = 0; i < LENGTH(bad); i++)
        CHECK(!bound_append_sql(&out, bad[i]));
    out.size = 0;
    type_append_sql(&out, &(cf_type_name){"s", "t", true, 'b', 1, "Point,'); DROP"}, true);
    CHECK_TEXT(buffer_text(&out), "\"s\".\"t\"('Point','''); DROP')[]");
    buffer_free(&out);
}

TEST(accessors)
{
    cf_value number = value_of_integer(CF_INT2, -5);
    cf_value moment = value_of_integer(CF_TIMESTAMPTZ, -1);
    cf_value word = value_of_bytes(CF_TEXT, "caf\xe9", 4);
    cf_value truth = value_of_integer(CF_BOOL, 1);
    cf_text *text = cf_text_create();
    int64_t integer;
    bool flag;

    CHECK(cf_value_int64(&number, &integer) && integer == -5 && !cf_value_int64(&moment, &integer));
    CHECK(cf_value_timestamp(&moment, &integer) && integer == -1 && !cf_value_timestamp(&word, &integer));
    CHECK(cf_value_bool(&truth, &flag) && flag && !cf_value_bool(&number, &flag));
    CHECK_TEXT(cf_value_text(text, &moment, "UTF8"), "1999-12-31 23:59:59.999999+00");
    CHECK_TEXT(cf_value_text(text, &word, "LATIN1"), "caf\xc3\xa9");
    CHECK(!cf_value_text(text, &(cf_value){0}, "UTF8"));
    cf_text_free(text);
}

TEST(the_map_keeps_what_was_not_removed)
{
    static bool present[500];
    map m = {0};

    for (int turn = 0; turn < 50000; turn++) {
        uint64_t key = random_below(LENGTH(present));

        CHECK((map_get(&m, key) != NULL) == present[key]);
        present[key] = random_below(2);
        if (present[key])
            CHECK(map_put(&m, key, &present[key], &error));
        else
            map_remove(&m, key);
    }
    map_free(&m, NULL);
}
