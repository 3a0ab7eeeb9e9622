// SPDX-License-Identifier: MIT
/*
 * zcoll report: reads the events of a Chrome JSON trace as a stream, in any layout
 * and order of keys, and skips what it does not know. json-c can only build whole
 * trees, so this file walks the containers around the events, and gives json-c one
 * event at a time.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <json-c/json.h>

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

/* Functions that take a reader return false if the input is malformed or ends. */
struct reader {
	FILE *from;
	int error; /* errno of a failed read */
	char buffer[65536];
	size_t at, len;
	json_tokener *tokener;
	json_object *value; /* the last that read_value() read */
	int depth;
	bool (*take)(void *arg, const struct event *event);
	void *arg;
	struct event event;
};

/* Returns false if no byte is left. */
static bool fill(struct reader *r)
{
	if (r->at == r->len && !ferror(r->from)) {
		r->at = 0;
		r->len = fread(r->buffer, 1, sizeof(r->buffer), r->from);
		r->error = errno;
	}
	return r->at < r->len;
}

/* Skips white space, and returns the next byte without taking it. */
static int peek(struct reader *r)
{
	for (; fill(r); r->at++) {
		unsigned char c = r->buffer[r->at];

		if (c != ' ' && c != '\n' && c != '\t' && c != '\r')
			return c;
	}
	return EOF;
}

static bool accept(struct reader *r, int c)
{
	return peek(r) == c && ++r->at;
}

/* json-c has deprecated the field for the function. */
#if JSON_C_VERSION_NUM < (14 << 8)
#define json_tokener_get_parse_end(tokener) ((size_t)(tokener)->char_offset)
#endif

static bool read_value(struct reader *r)
{
	enum json_tokener_error err = json_tokener_continue;

	json_object_put(r->value);
	r->value = NULL;
	while (err == json_tokener_continue && fill(r)) {
		r->value = json_tokener_parse_ex(r->tokener, r->buffer + r->at,
						 (int)(r->len - r->at));
		r->at += json_tokener_get_parse_end(r->tokener);
		err = json_tokener_get_error(r->tokener);
	}
	return err == json_tokener_success;
}

/* Reads an array or an object. @each reads one value, whose key is in @r->value. */
static bool read_list(struct reader *r, int open, bool (*each)(struct reader *))
{
	int close = open == '[' ? ']' : '}';

	if (++r->depth > MAX_DEPTH || !accept(r, open))
		return false;
	if (peek(r) != close) {
		do {
			if (open == '{' && (peek(r) != '"' || !read_value(r) ||
					    !accept(r, ':')))
				return false;
			if (!each(r))
				return false;
		} while (accept(r, ','));
	}
	r->depth--;
	return accept(r, close);
}

/* Another program's section may be large, so it is never held as a whole. */
static bool skip_value(struct reader *r)
{
	int next = peek(r);

	return next == '[' || next == '{' ? read_list(r, next, skip_value) :
					    read_value(r);
}

/* Some writers put numbers in quotes. true is 1, false 0, and the rest NAN. */
static double number_of(json_object *value)
{
	const char *text;
	double number;
	char *end;

	switch (json_object_get_type(value)) {
	case json_type_boolean:
	case json_type_double:
	case json_type_int:
		return json_object_get_double(value);
	case json_type_string:
		text = json_object_get_string(value);
		number = strtod(text, &end);
		return end == text || *end ? NAN : number;
	default:
		return NAN;
	}
}

/* Returns false if a number is out of range. */
static bool take_fields(struct event *event, json_object *from,
			const struct field *field)
{
	for (; field->key; field++) {
		json_object *value = json_object_object_get(from, field->key);
		char *to = (char *)event + field->offset;
		double number = field->text ? NAN : number_of(value);

		if (fabs(number) >= 0x1p63)
			return false;
		if (!isnan(number))
			memcpy(to, &number, sizeof(number));
		if (field->text)
			*to = '\0';
		if (field->text && json_object_is_type(value, json_type_string))
			strncat(to, json_object_get_string(value),
				sizeof(*event->text) - 1);
	}
	return true;
}

static bool read_event(struct reader *r)
{
	memset(&r->event, 0, offsetof(struct event, text));
	r->event.ts = r->event.dur = r->event.duration = NAN;
	r->event.bytes = r->event.wait = NAN;
	return peek(r) == '{' && read_value(r) &&
	       take_fields(&r->event, r->value, event_fields) &&
	       take_fields(&r->event, json_object_object_get(r->value, "args"),
			   argument_fields) &&
	       r->take(r->arg, &r->event);
}

static bool read_section(struct reader *r)
{
	if (!strcmp(json_object_get_string(r->value), "traceEvents"))
		return read_list(r, '[', read_event);
	return skip_value(r);
}

/* Chrome's format also allows the list of events alone. */
static bool read_file(struct reader *r)
{
	/* Skip a byte order mark. */
	if (accept(r, 0xef) && accept(r, 0xbb))
		accept(r, 0xbf);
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
	r->error = errno;
	r->tokener = or_exit(json_tokener_new_ex(MAX_DEPTH));
	r->take = take;
	r->arg = arg;
	if (!read_file(r))
		reading = fill(r) ? READ_DAMAGED : READ_CUT_SHORT;
	else if (peek(r) != EOF)
		reading = READ_DAMAGED;
	json_object_put(r->value);
	json_tokener_free(r->tokener);
	errno = r->error;
	free(r);
	return reading;
}
