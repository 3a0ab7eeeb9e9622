/* SPDX-License-Identifier: MIT */
/* Counts the TCP connections of this process. */
#ifndef SELFTESTS_HARNESS_NET_SOCKETS_H
#define SELFTESTS_HARNESS_NET_SOCKETS_H

#include <sys/socket.h>

static inline int count_connections(void)
{
	int nr = 0;

	for (int fd = 0; fd < 1024; fd++) {
		struct sockaddr_storage name = { 0 };
		socklen_t len = sizeof(name);

		nr += !getpeername(fd, (struct sockaddr *)&name, &len) &&
		      name.ss_family != AF_UNIX;
	}
	return nr;
}

#endif /* SELFTESTS_HARNESS_NET_SOCKETS_H */
