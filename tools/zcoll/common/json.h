/* SPDX-License-Identifier: MIT */
/*
 * Builds and prints JSON with json-c, for all subcommands.
 *
 * Each json_add_*() adds a member to the object @to, or appends an element to the
 * array @to if @key is NULL. @key must be new in @to and must outlive it. The
 * program exits if memory runs out.
 */
#ifndef ZCOLL_TOOL_JSON_H
#define ZCOLL_TOOL_JSON_H

#include <stdio.h>

#include <json-c/json.h>

#include "cli.h"

/* These return the new container. With @to NULL, it is a root. */
json_object *json_add_object(json_object *to, const char *key);
json_object *json_add_array(json_object *to, const char *key);

void json_add_null(json_object *to, const char *key);
void json_add_bool(json_object *to, const char *key, bool value);
void json_add_int(json_object *to, const char *key, int64_t value);
void json_add_uint(json_object *to, const char *key, uint64_t value);
/* Adds a number that is printed exactly as @fmt gives it. */
PRINTF(3, 4)
void json_add_number(json_object *to, const char *key, const char *fmt, ...);
/* Adds null if @text is NULL. @text need not be valid UTF-8. */
void json_add_text(json_object *to, const char *key, const char *text);
/* Adds 16 hex digits as a string, since many readers keep only 53 bits of a number. */
void json_add_id(json_object *to, const char *key, uint64_t id);

enum json_layout {
	JSON_COMPACT = JSON_C_TO_STRING_PLAIN,
	JSON_SPACED = JSON_C_TO_STRING_SPACED,
	JSON_INDENTED = JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_PRETTY,
};

/*
 * Prints @root with no final newline, and frees it. The output is safe for a
 * terminal and for an HTML script element. A byte that is not UTF-8 becomes the
 * four characters \xNN.
 */
void json_print(FILE *to, json_object *root, enum json_layout layout);

/* The same without the outer braces, for an object that is streamed in parts. */
void json_print_members(FILE *to, json_object *root, enum json_layout layout);

#endif /* ZCOLL_TOOL_JSON_H */
