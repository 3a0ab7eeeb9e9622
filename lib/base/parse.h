/* SPDX-License-Identifier: MIT */
/*
 * The one parser of values that users type: in environment variables, tuning
 * files and options. Every function ignores white space and a pair of quotes
 * round the value, and words and units are of either case. None follows the
 * locale. parse.c needs only the C library, so any program can compile it in.
 *
 * Those that return a bool say whether the whole of @text was such a value.
 */
#ifndef ZCOLL_BASE_PARSE_H
#define ZCOLL_BASE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What stands between the items of a list. */
#define ZCOLL_LIST_SEPARATORS ",; \t\r\n\"'"

/* Whether @text is NULL, or holds no value. */
bool zcoll_is_blank(const char *text);

/* Whether the value is @word. */
bool zcoll_is_word(const char *text, const char *word);

/* Whether it selects the default: blank, "auto", "automatic" or "default". */
bool zcoll_is_automatic(const char *text);

/* Whether it turns something off: "none", or any spelling of false. */
bool zcoll_is_none(const char *text);

/* Copies the value. False if it had to be cut short to fit in @size. */
bool zcoll_parse_text(const char *text, char *value, size_t size);

/* The same, in lower case and with none of the characters in @ignored. */
bool zcoll_parse_name(const char *text, const char *ignored, char *name,
		      size_t size);

/* 1, true, yes, y, on, enable, enabled; and their opposites. */
bool zcoll_parse_bool(const char *text, bool *value);

/* A whole number in decimal digits. */
bool zcoll_parse_number(const char *text, uint64_t *value);

/*
 * 30, 1.5s, 500 ms, 5min, 2 hours or 1h30m. A bare number is of seconds. The
 * result saturates at UINT64_MAX.
 */
bool zcoll_parse_duration(const char *text, uint64_t *ns);

/* The same; but 0, none, off, never and inf mean no limit, and give UINT64_MAX. */
bool zcoll_parse_timeout(const char *text, uint64_t *ns);

/*
 * 512, 64K, 64KB, 64 KiB or 1.5M, where K is 1,024. A bare number is whole, and
 * counts units of @unit bytes. The result saturates at UINT64_MAX.
 */
bool zcoll_parse_size(const char *text, uint64_t unit, uint64_t *bytes);

/* Reads such a size at the very start of @text. Returns its end, or NULL. */
const char *zcoll_scan_size(const char *text, uint64_t unit, uint64_t *bytes);

#endif /* ZCOLL_BASE_PARSE_H */
