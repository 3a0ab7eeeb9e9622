// SPDX-License-Identifier: MIT
/* Printing notices, and reading settings. */
#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/parse.h"
#include "mpi/report/notice.h"

const char *setting(const char *name)
{
	return getenv(name) ?: "";
}

int setting_number(const char *name)
{
	uint64_t value;

	return zcoll_parse_number(setting(name), &value) && value <= INT_MAX ?
		       (int)value :
		       -1;
}

bool setting_is_on(const char *name)
{
	const char *value = setting(name);
	bool on = false;

	if (!zcoll_is_automatic(value) && !zcoll_parse_bool(value, &on))
		notice("%s=%s: expected 0 or 1; taking it for 0", name, value);
	return on;
}

void notice(const char *fmt, ...)
{
	char text[NOTICE_SIZE - sizeof("zcoll: \n")];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	/* It may quote a setting or a name. */
	for (char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			*at = '?';
	dprintf(STDERR_FILENO, "zcoll: %s\n", text);
}
