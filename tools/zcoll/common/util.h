/* SPDX-License-Identifier: MIT */
/* Helpers for untrusted text, allocation and heaps. */
#ifndef ZCOLL_TOOL_UTIL_H
#define ZCOLL_TOOL_UTIL_H

#include <stdio.h>

#include "cli.h"

/* Returns the length of the character at @text, or 0 if it is not UTF-8. */
int utf8_decode(const char *text, uint32_t *code);
/* True for C0, C1, and characters that break a line or change its direction. */
bool is_control(uint32_t code);
/* Terminates @text, and replaces each byte that is not printable UTF-8 by '?'. */
void sanitize_text(char *text, size_t size);
/* Writes such bytes as \xNN. Pads or cuts to @width characters, unless it is 0. */
void write_plain_text(FILE *to, const char *text, int width);

/* out_of_memory() exits with this, which is EXIT_FAILURE unless a command sets it. */
extern int no_memory_status;
_Noreturn void out_of_memory(void);
/* Returns @memory, or exits if it is NULL. */
void *or_exit(void *memory);
/* Like reallocarray() and calloc(), but they exit if memory runs out. */
void *resize(void *array, size_t nr, size_t size);
void *zeroed(size_t nr, size_t size);

/* Restores a min-heap whose top has changed. A sorted array is a heap. */
void sift_down(void *heap, size_t nr, size_t size,
	       int (*compare)(const void *, const void *));

#endif /* ZCOLL_TOOL_UTIL_H */
