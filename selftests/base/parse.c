// SPDX-License-Identifier: MIT
/* The values that lib/base/parse.c gives for what users type. */
#include <kselftest_harness.h>

#include "base/parse.h"

#define SECOND UINT64_C(1000000000)
#define KIB UINT64_C(1024)

struct spelling {
	const char *text;
	uint64_t value;
};

#define for_each(item, array)                        \
	for (__typeof__(&(array)[0]) item = (array); \
	     (item) < (array) + ARRAY_SIZE(array); (item)++)

#define EXPECT_VALUES(spellings, call)                                  \
	for_each(it, spellings) {                                       \
		const char *text = it->text;                            \
		uint64_t value = 0;                                     \
                                                                        \
		EXPECT_TRUE(call) TH_LOG("\"%s\" is refused", text);    \
		EXPECT_EQ(it->value, value) TH_LOG("for \"%s\"", text); \
	}

#define EXPECT_REFUSED(texts, call)                                 \
	for_each(it, texts) {                                       \
		const char *text = *it;                             \
		uint64_t value;                                     \
                                                                    \
		EXPECT_FALSE(call) TH_LOG("\"%s\" is taken", text); \
	}

static bool parse_switch(const char *text, uint64_t *value)
{
	bool on, ok = zcoll_parse_bool(text, &on);

	*value = on;
	return ok;
}

TEST(switches)
{
	static const struct spelling good[] = {
		{ "1", 1 }, { "True", 1 },  { " YES\r\n", 1 }, { "'on'", 1 },
		{ "0", 0 }, { "FALSE", 0 }, { "\" no \"", 0 }, { "off", 0 },
	};
	static const char *const bad[] = { "",		 "2",	 "o",
					   "true false", "\"1'", "\"" };

	EXPECT_VALUES(good, parse_switch(text, &value));
	EXPECT_REFUSED(bad, parse_switch(text, &value));
}

TEST(numbers)
{
	static const struct spelling good[] = {
		{ "010", 10 },
		{ " +7 ", 7 },
		{ "'0'", 0 },
		{ "18446744073709551615", UINT64_MAX },
	};
	static const char *const bad[] = {
		"", "+", "-1", "1.0", "0x10", "1 2", "18446744073709551616"
	};

	EXPECT_VALUES(good, zcoll_parse_number(text, &value));
	EXPECT_REFUSED(bad, zcoll_parse_number(text, &value));
}

TEST(times)
{
	static const struct spelling good[] = {
		{ "30", 30 * SECOND },
		{ ".25", SECOND / 4 },
		{ "1e3", 1000 * SECOND },
		{ "500 MS", SECOND / 2 },
		{ "2e-3s", SECOND / 500 },
		{ "5min ", 300 * SECOND },
		{ "'5M'", 300 * SECOND },
		{ "1.5 hours", 5400 * SECOND },
		{ "1h30m", 5400 * SECOND },
		{ "1d 2s", 86402 * SECOND },
		{ "0.1000000000000000000000000001", SECOND / 10 },
		{ "99999999999999999999999h", UINT64_MAX },
		{ "0", UINT64_MAX },
		{ "None", UINT64_MAX },
		{ "inf", UINT64_MAX },
	};
	static const char *const bad[] = { "",	  ".",	  "s",	  "-1",
					   "1,5", "1h30", "1 2s", "5 months",
					   "nan", "1:30" };

	EXPECT_VALUES(good, zcoll_parse_timeout(text, &value));
	EXPECT_REFUSED(bad, zcoll_parse_timeout(text, &value));
}

TEST(sizes)
{
	static const struct spelling good[] = {
		{ "512", 512 },
		{ "512 B", 512 },
		{ "64k", 64 * KIB },
		{ "64KB", 64 * KIB },
		{ " 64 KiB ", 64 * KIB },
		{ "\"1.5M\"", 1536 * KIB },
		{ "2Gi", 2 * KIB * KIB * KIB },
		{ "0.1K", 102 },
		{ "1e6", 1000000 },
		{ "99999999T", UINT64_MAX },
	};
	static const struct spelling in_kib[] = { { "3", 3 * KIB },
						  { "1M", KIB * KIB } };
	static const char *const bad[] = { "",	   "K",	   "-1",  "4.096",
					   "1,5M", "1.5B", "4KX", "4K 4K" };

	EXPECT_VALUES(good, zcoll_parse_size(text, 1, &value));
	EXPECT_VALUES(in_kib, zcoll_parse_size(text, KIB, &value));
	EXPECT_REFUSED(bad, zcoll_parse_size(text, 1, &value));
}

TEST(texts)
{
	char value[8];

	EXPECT_TRUE(zcoll_parse_text(" \"A 'b'\"\n", value, sizeof(value)));
	EXPECT_STREQ("A 'b'", value);
	EXPECT_FALSE(zcoll_parse_text("12345678", value, sizeof(value)));
	EXPECT_STREQ("1234567", value);
	EXPECT_TRUE(zcoll_parse_name(" AVX-512", "-", value, sizeof(value)));
	EXPECT_STREQ("avx512", value);
	EXPECT_TRUE(zcoll_is_blank(" '' "));
}

TEST_HARNESS_MAIN
