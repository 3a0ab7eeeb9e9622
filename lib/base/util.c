// SPDX-License-Identifier: MIT
/* Random values, reading short files, and appending to strings. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

uint64_t zcoll_random(void)
{
	uint64_t value = 0;

	/* A sandbox may refuse the call; the value must be unique even so. */
	if (getrandom(&value, sizeof(value), 0) != sizeof(value))
		value = hash_mix(hash_mix(now_ns(), syscall(SYS_gettid)),
				 (uintptr_t)&value);
	return value ? value : 1;
}

bool zcoll_read_file(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len;

	if (fd < 0)
		return false;
	len = read(fd, text, size - 1);
	close(fd);
	if (len < 0)
		return false;
	text[len] = '\0';
	return true;
}

void zcoll_append(char *text, size_t size, const char *fmt, ...)
{
	size_t used = strlen(text);
	va_list args;

	va_start(args, fmt);
	vsnprintf(text + used, size - used, fmt, args);
	va_end(args);
}
