// SPDX-License-Identifier: MIT
/*
 * zcoll report: reads the events of a Chrome JSON trace as a stream, in any layout
 * and order of keys. What it does not know, it skips.
 */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

#define MAX_DEPTH 64
#define NUMBER(key, member)                                \
	{                                                  \
		key, offsetof(struct event, member), false \
	}
#define TEXT(key, index)                                       \
	{                                                      \
		key, offsetof(struct event, text[index]), true \
	}

struct field {
	const char *key;
	size_t offset;
	bool text;
};

static const struct field event_fields[] = {
	TEXT("ph", TEXT_PHASE),	 TEXT("cat", TEXT_CATEGORY),
	TEXT("name", TEXT_NAME), NUMBER("pid", pid),
	NUMBER("tid", tid),	 NUMBER("ts", ts),
	NUMBER("dur", dur),	 { 0 },
};

static const struct field argument_fields[] = {
	TEXT("comm", TEXT_COMM),
	NUMBER("rank", rank),
	NUMBER("size", size),
	NUMBER("bytes", bytes),
	NUMBER("seq", seq),
	TEXT("comm_name", TEXT_COMM_NAME),
	TEXT("label", TEXT_LABEL),
	TEXT("path", TEXT_PATH),
	NUMBER("wait_us", wait),
	NUMBER("error", error),
	NUMBER("unfinished", unfinished),
	NUMBER("major", major),
	NUMBER("minor", minor),
	NUMBER("duration_us", duration),
	NUMBER("unreadable_parts", unreadable),
	NUMBER("os_pid", os_pid),
	NUMBER("dropped", dropped),
	NUMBER("damaged", damaged),
	TEXT("host", TEXT_HOST),
	TEXT("clock", TEXT_CLOCK),
	NUMBER("clock_error_us", clock_error),
	{ 0 },
};

/*
 * Functions that take a reader return false if the input is malformed or ends.
 */
struct reader {
	FILE *from;
	int next; /* the first character that has not been taken */
	int depth;
	char key[32];
	bool (*take)(void *arg, const struct event *event);
	void *arg;
	struct event event;
};

static int get(struct reader *r)
{
	int c = r->next;

	r->next = getc_unlocked(r->from);
	return c;
}

static int peek(struct reader *r)
{
	while (r->next == ' ' || r->next == '\n' || r->next == '\t' ||
	       r->next == '\r')
		get(r);
	return r->next;
}

static bool accept(struct reader *r, int c)
{
	return peek(r) == c && get(r);
}

static long read_hex(struct reader *r)
{
	char digits[5] = "";

	for (int i = 0; i < 4; i++) {
		if (!isxdigit(r->next))
			return -1;
		digits[i] = get(r);
	}
	return strtol(digits, NULL, 16);
}

/* Returns the code point of the escape after a backslash, or -1. */
static long read_escape(struct reader *r)
{
	static const char names[] = "\"\\/bfnrt", codes[] = "\"\\/\b\f\n\r\t";
	const char *name = memchr(names, r->next, sizeof(names) - 1);

	if (get(r) == 'u')
		return read_hex(r);
	return name ? codes[name - names] : -1;
}

static size_t encode(char *to, long code)
{
	size_t len = code < 0x80    ? 1 :
		     code < 0x800   ? 2 :
		     code < 0x10000 ? 3 :
				      4;

	for (size_t i = len - 1; i; i--, code >>= 6)
		to[i] = 0x80 | (code & 0x3f);
	to[0] = len == 1 ? code : (0xf00 >> len & 0xf0) | code;
	return len;
}

/* Keeps what fits in @size bytes, which are at least 5. */
static bool read_string(struct reader *r, char *text, size_t size)
{
	size_t len = 0;
	long high = 0; /* the first half of a surrogate pair */

	if (!accept(r, '"'))
		return false;
	for (int c; (c = get(r)) != '"';) {
		long code = c == '\\' ? read_escape(r) : c;

		if (code < 0)
			return false;
		if (high && code >> 10 == 0x37)
			code = 0x10000 +
			       ((high & 0x3ff) << 10 | (code & 0x3ff));
		high = code >> 10 == 0x36 ? code : 0;
		if (high || len + 5 > size)
			continue;
		if (c == '\\')
			len += encode(text + len, code ?: 0xfffd);
		else
			text[len++] = c;
	}
	text[len] = '\0';
	return true;
}

/* Reads a number. true reads as 1, false as 0, and null as NAN. */
static bool read_number(struct reader *r, double *value)
{
	char word[64], *end;
	size_t len = 0;

	for (peek(r); isalnum(r->next) || r->next == '.' || r->next == '-' ||
		      r->next == '+';) {
		if (len == sizeof(word) - 1)
			return false;
		word[len++] = get(r);
	}
	word[len] = '\0';
	*value = strtod(word, &end);
	if (len && !*end)
		return true;
	*value = strcmp(word, "null") ? !strcmp(word, "true") : NAN;
	return *value || !strcmp(word, "false");
}

/* Some writers put numbers in quotes. Any other string is NAN. */
static bool read_quoted_number(struct reader *r, double *value)
{
	char word[64], *end;

	if (!read_string(r, word, sizeof(word)))
		return false;
	*value = strtod(word, &end);
	if (end == word || *end)
		*value = NAN;
	return true;
}

/*
 * Reads an array or an object. @each reads one value, whose key is in @r->key.
 */
static bool read_list(struct reader *r, int open, bool (*each)(struct reader *))
{
	int close = open == '[' ? ']' : '}';

	if (++r->depth > MAX_DEPTH || !accept(r, open))
		return false;
	if (peek(r) != close) {
		do {
			if (open == '{' &&
			    (!read_string(r, r->key, sizeof(r->key)) ||
			     !accept(r, ':')))
				return false;
			if (!each(r))
				return false;
		} while (accept(r, ','));
	}
	r->depth--;
	return accept(r, close);
}

static bool skip_value(struct reader *r)
{
	double number;
	char text[5];

	if (peek(r) == '[' || r->next == '{')
		return read_list(r, r->next, skip_value);
	if (r->next == '"')
		return read_string(r, text, sizeof(text));
	return read_number(r, &number);
}

static bool read_field(struct reader *r, const struct field *field)
{
	double number;
	void *to;

	while (field->key && strcmp(field->key, r->key) != 0)
		field++;
	if (!field->key || peek(r) == '{' || r->next == '[' ||
	    (field->text && r->next != '"'))
		return skip_value(r);
	to = (char *)&r->event + field->offset;
	if (field->text)
		return read_string(r, to, sizeof(r->event.text[0]));
	if (!(r->next == '"' ? read_quoted_number : read_number)(r, &number))
		return false;
	if (isnan(number))
		return true;
	*(double *)to = number;
	return fabs(number) < 0x1p63;
}

static bool read_argument(struct reader *r)
{
	return read_field(r, argument_fields);
}

static bool read_member(struct reader *r)
{
	if (!strcmp(r->key, "args") && peek(r) == '{')
		return read_list(r, '{', read_argument);
	return read_field(r, event_fields);
}

static bool read_event(struct reader *r)
{
	memset(&r->event, 0, offsetof(struct event, text));
	r->event.ts = r->event.dur = r->event.duration = NAN;
	r->event.bytes = r->event.wait = NAN;
	for (int i = 0; i < NR_TEXTS; i++)
		r->event.text[i][0] = '\0';
	return read_list(r, '{', read_member) && r->take(r->arg, &r->event);
}

static bool read_section(struct reader *r)
{
	if (!strcmp(r->key, "traceEvents"))
		return read_list(r, '[', read_event);
	return skip_value(r);
}

/* Chrome's format also allows the list of events alone. */
static bool read_file(struct reader *r)
{
	static const unsigned char byte_order_mark[] = { 0xef, 0xbb, 0xbf };

	for (size_t i = 0;
	     i < sizeof(byte_order_mark) && r->next == byte_order_mark[i]; i++)
		get(r);
	if (peek(r) == '[')
		return read_list(r, '[', read_event);
	return read_list(r, '{', read_section);
}

enum reading read_events(FILE *from, bool (*take)(void *, const struct event *),
			 void *arg)
{
	struct reader *r = zeroed(1, sizeof(*r));
	enum reading reading = READ_ALL;

	r->from = from;
	r->take = take;
	r->arg = arg;
	get(r);
	if (!read_file(r))
		reading = r->next == EOF ? READ_CUT_SHORT : READ_DAMAGED;
	else if (peek(r) != EOF)
		reading = READ_DAMAGED;
	free(r);
	return reading;
}
