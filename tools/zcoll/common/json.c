// SPDX-License-Identifier: MIT
/* Adds to json-c what it lacks: exit on failure, and escapes for unsafe text. */
#include <float.h>
#include <inttypes.h>
#include <stdarg.h>

#include "util.h"
#include "json.h"

#define KEY_FLAGS (JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT)

/* To json-c, a @value of NULL is JSON's null. */
static json_object *add(json_object *to, const char *key, json_object *value)
{
	if (to && (key ? json_object_object_add_ex(to, key, value, KEY_FLAGS) :
			 json_object_array_add(to, value)))
		out_of_memory();
	return value;
}

json_object *json_add_object(json_object *to, const char *key)
{
	return add(to, key, or_exit(json_object_new_object()));
}

json_object *json_add_array(json_object *to, const char *key)
{
	return add(to, key, or_exit(json_object_new_array()));
}

void json_add_null(json_object *to, const char *key)
{
	add(to, key, NULL);
}

void json_add_bool(json_object *to, const char *key, bool value)
{
	add(to, key, or_exit(json_object_new_boolean(value)));
}

void json_add_int(json_object *to, const char *key, int64_t value)
{
	add(to, key, or_exit(json_object_new_int64(value)));
}

/* json-c has no unsigned type before version 0.14. */
void json_add_uint(json_object *to, const char *key, uint64_t value)
{
	if (value <= INT64_MAX)
		json_add_int(to, key, (int64_t)value);
	else
		json_add_number(to, key, "%" PRIu64, value);
}

void json_add_number(json_object *to, const char *key, const char *fmt, ...)
{
	char text[DBL_MAX_10_EXP + 16];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	/* json-c prints the text, and nothing reads the value. */
	add(to, key, or_exit(json_object_new_double_s(0, text)));
}

void json_add_text(json_object *to, const char *key, const char *text)
{
	add(to, key, text ? or_exit(json_object_new_string(text)) : NULL);
}

void json_add_id(json_object *to, const char *key, uint64_t id)
{
	char text[17];

	snprintf(text, sizeof(text), "%016" PRIx64, id);
	json_add_text(to, key, text);
}

/*
 * json-c copies '<' and all bytes from 0x7f up as they are. They occur only inside
 * strings, so they can be escaped here without parsing. @trim bytes are left off
 * each end.
 */
static void print(FILE *to, json_object *root, int flags, size_t trim)
{
	size_t size;
	const char *text = json_object_to_json_string_length(
		root, flags | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
	const char *end;

	if (!text)
		out_of_memory();
	end = text + size - trim;
	for (text += trim; text < end;) {
		const char *plain = text;
		uint32_t code;
		int len;

		while (text < end && (unsigned char)*text < 0x7f &&
		       *text != '<')
			text++;
		fwrite_unlocked(plain, 1, text - plain, to);
		if (text == end)
			break;
		len = utf8_decode(text, &code);
		if (!len)
			fprintf(to, "\\\\x%02x", (unsigned char)*text);
		else if (is_control(code) || code == '<')
			fprintf(to, "\\u%04x", code);
		else
			fwrite_unlocked(text, 1, len, to);
		text += len ?: 1;
	}
	json_object_put(root);
}

void json_print(FILE *to, json_object *root, enum json_layout layout)
{
	print(to, root, layout, 0);
}

void json_print_members(FILE *to, json_object *root, enum json_layout layout)
{
	print(to, root, layout, 1);
}
