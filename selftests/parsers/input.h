/* SPDX-License-Identifier: MIT */
/* The fuzzer's bytes, in the forms that the parsers take. */
#ifndef SELFTESTS_PARSERS_INPUT_H
#define SELFTESTS_PARSERS_INPUT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : abort())

/* The path of a file that holds them until the next call. */
static inline char *as_file(const uint8_t *data, size_t size)
{
	static char path[32];
	static int fd;

	if (!*path) {
		fd = memfd_create("input", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	require(!ftruncate(fd, 0) &&
		pwrite(fd, data, size, 0) == (ssize_t)size);
	return path;
}

/* A socket from which they come. Its other end stays until the next call. */
static inline int as_socket(const void *data, size_t size)
{
	static int pair[2] = { -1, -1 };

	close(pair[1]);
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
	require(write(pair[1], data, size) == (ssize_t)size);
	shutdown(pair[1], SHUT_WR);
	return pair[0];
}

#endif /* SELFTESTS_PARSERS_INPUT_H */
