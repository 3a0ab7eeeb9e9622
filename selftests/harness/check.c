// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static __thread char context[512];

void check_context(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(context, sizeof(context), fmt, args);
	va_end(args);
}

void check_fail(struct place at, const char *fmt, ...)
{
	int saved = errno;
	va_list args;

	fprintf(stderr, "%s:%d: ", at.file, at.line);
	va_start(args, fmt);
	vfprintf(stderr, fmt, args);
	va_end(args);
	if (context[0])
		fprintf(stderr, "\n  in: %s", context);
	fprintf(stderr, "\n  zcoll_last_error: %s\n  errno: %s\n",
		zcoll_last_error(), strerror(saved));
	_exit(1);
}

void check_range(struct place at, const char *what, long long got,
		 long long bound, int side)
{
	static const char *const words[] = { "at most ", "", "at least " };

	if (got == bound || (got > bound ? side > 0 : side < 0))
		return;
	check_fail(at, "%s is %lld, expected %s%lld", what, got,
		   words[side + 1], bound);
}

bool mentions(const char *text, const char *part)
{
	for (; (text = strstr(text, part)); text++)
		if (!isdigit((unsigned char)text[strlen(part)]))
			return true;
	return false;
}

void check_message(struct place at, const char *fmt, ...)
{
	char part[256];
	va_list args;

	va_start(args, fmt);
	vsnprintf(part, sizeof(part), fmt, args);
	va_end(args);
	if (!mentions(zcoll_last_error(), part))
		check_fail(at, "the message lacks \"%s\"", part);
}

struct path_mark path_mark(const struct zcoll_comm *comm)
{
	struct path_mark mark = { comm, { .size = sizeof(mark.stats) } };

	CHECK_OK(zcoll_get_stats(comm, &mark.stats));
	return mark;
}

struct zcoll_stats path_delta(const struct path_mark *mark)
{
	struct zcoll_stats now = path_mark(mark->comm).stats;

	now.calls -= mark->stats.calls;
	now.messages -= mark->stats.messages;
	now.staged -= mark->stats.staged;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		now.bytes[path] -= mark->stats.bytes[path];
	return now;
}

void check_path(struct place at, const struct path_mark *mark,
		enum zcoll_path path, uint64_t staged)
{
	struct zcoll_stats delta = path_delta(mark);
	bool right = delta.bytes[path] > 0;

	for (unsigned int other = 0; other < ZCOLL_MAX_PATHS; other++) {
		uint64_t allowed = other == ZCOLL_PATH_SHM ? staged : 0;

		if (other != path && delta.bytes[other] > allowed)
			right = false;
	}
	if (right)
		return;
	for (int each = 0; zcoll_path_name(each); each++)
		fprintf(stderr, "%s=%llu ", zcoll_path_name(each),
			(unsigned long long)delta.bytes[each]);
	fputc('\n', stderr);
	check_fail(at, "expected path %s", zcoll_path_name(path));
}
