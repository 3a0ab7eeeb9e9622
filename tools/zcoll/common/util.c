// SPDX-License-Identifier: MIT
/* Helpers for untrusted text, allocation and heaps. */
#include <stdlib.h>

#include "util.h"

int utf8_decode(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	int len = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;

	*code = bytes[0];
	if (*code < 0x80)
		return 1;
	if (*code < 0xc0 || *code > 0xf4)
		return 0;
	*code &= 0x7f >> len;
	for (int i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < least[len] || *code > 0x10ffff || *code >> 11 == 0x1b)
		return 0;
	return len;
}

bool is_control(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void sanitize_text(char *text, size_t size)
{
	text[size - 1] = '\0';
	while (*text) {
		uint32_t code;
		int len = utf8_decode(text, &code);

		if (len && !is_control(code))
			text += len;
		else
			*text++ = '?';
	}
}

void write_plain_text(FILE *to, const char *text, int width)
{
	int used = 0;

	while (*text) {
		uint32_t code;
		int len = utf8_decode(text, &code);
		bool plain = len && !is_control(code);

		if (width && used + (plain ? 1 : 4) > width)
			break;
		if (plain)
			fwrite(text, 1, len, to);
		else
			fprintf(to, "\\x%02x", (unsigned char)*text);
		used += plain ? 1 : 4;
		text += plain ? len : 1;
	}
	if (used < width)
		fprintf(to, "%*s", width - used, "");
}

int no_memory_status = EXIT_FAILURE;

void out_of_memory(void)
{
	print_error("out of memory");
	exit(no_memory_status);
}

void *or_exit(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *resize(void *array, size_t nr, size_t size)
{
	return or_exit(reallocarray(array, nr ?: 1, size));
}

void *zeroed(size_t nr, size_t size)
{
	return or_exit(calloc(nr ?: 1, size));
}

void sift_down(void *heap, size_t nr, size_t size,
	       int (*compare)(const void *, const void *))
{
	for (size_t at = 0, child; (child = 2 * at + 1) < nr; at = child) {
		char *upper = (char *)heap + at * size;
		char *lower = (char *)heap + child * size;

		if (child + 1 < nr && compare(lower + size, lower) < 0) {
			child++;
			lower += size;
		}
		if (compare(upper, lower) <= 0)
			return;
		for (size_t i = 0; i < size; i++) {
			char byte = upper[i];

			upper[i] = lower[i];
			lower[i] = byte;
		}
	}
}
