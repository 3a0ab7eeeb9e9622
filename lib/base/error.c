// SPDX-License-Identifier: MIT
/* The per-thread error message, and printing to stderr. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/error.h"

static __thread char last_error[ZCOLL_MESSAGE_SIZE];

const char *zcoll_last_error(void)
{
	return last_error;
}

void zcoll_set_error(const char *fmt, ...)
{
	char text[ZCOLL_MESSAGE_SIZE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	memcpy(last_error, text, strlen(text) + 1);
}

void zcoll_print(const char *fmt, ...)
{
	char line[2 * ZCOLL_MESSAGE_SIZE] = "zcoll: ";
	size_t len = strlen(line);
	va_list args;

	va_start(args, fmt);
	vsnprintf(line + len, sizeof(line) - len, fmt, args);
	va_end(args);
	len = strlen(line);
	line[len++] = '\n';
	while (write(STDERR_FILENO, line, len) < 0 && errno == EINTR)
		;
}
