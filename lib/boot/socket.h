/* SPDX-License-Identifier: MIT */
/* Unix sockets that carry whole messages and descriptors. All non-blocking. */
#ifndef ZCOLL_BOOT_SOCKET_H
#define ZCOLL_BOOT_SOCKET_H

#include <poll.h>
#include <sys/types.h>

#include "base/util.h"
#include "boot/launcher/launcher.h"

#define ZCOLL_MAX_FDS 64

struct zcoll_fds {
	int fd[ZCOLL_MAX_FDS];
	size_t nr;
};

void zcoll_fds_close(struct zcoll_fds *fds);

/* These two return the socket, or a negative errno with a message. */
int zcoll_socket_listen(const char *job);
/* Tries until @deadline for a listener of the same user. */
int zcoll_socket_connect(const struct zcoll_identity *identity,
			 uint64_t deadline);

/* Tries once for a listener of the same user. Returns the socket, or an errno. */
int zcoll_socket_try_connect(const char *job);

/* Sends a message to our user's listener, if there is one. Never waits. */
void zcoll_socket_notify(const char *job, const void *message, size_t len);

void zcoll_socket_unlisten(const char *job, int listener);

/* These two serve any family. -1, with errno set, on failure. */
int zcoll_socket_open(int family, int type);
int zcoll_socket_accept(int listener);
void zcoll_socket_close(int sock);

/* Closes the socket of @entry, if it has one, and leaves the entry vacant. */
static inline void zcoll_poll_close(struct pollfd *entry)
{
	if (entry->fd >= 0)
		zcoll_socket_close(entry->fd);
	entry->fd = -1;
	entry->revents = 0;
}

/*
 * A forked child closes all our sockets. Otherwise it would keep a name bound,
 * and hide our death from peers.
 */
void zcoll_socket_before_fork(void);
void zcoll_socket_after_fork(bool in_child);

/* Whether the other end belongs to our user, and if so its pid. */
bool zcoll_socket_trusted(int sock, pid_t *pid);

/* The timeout for poll() while waiting for @deadline, a time of awake_ns(). */
int zcoll_poll_timeout(uint64_t deadline);

/* Like poll(), but entries of -1 do not count against RLIMIT_NOFILE. */
int zcoll_poll_sparse(struct pollfd *polls, size_t nr, uint64_t deadline);

/* The next two set no message. The other end closing is -ECONNRESET. */
int zcoll_socket_send(int sock, const void *message, size_t len,
		      const struct zcoll_fds *fds);
/* Returns the message's whole length, even if that is more than @size. */
ssize_t zcoll_socket_receive(int sock, void *message, size_t size,
			     struct zcoll_fds *fds, uint64_t deadline);

#endif /* ZCOLL_BOOT_SOCKET_H */
