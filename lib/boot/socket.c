// SPDX-License-Identifier: MIT
/*
 * Unix sockets for the bootstrap, and the list of sockets that a forked child
 * must close.
 */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "boot/socket.h"

#define FIRST_RETRY_NS (50 * NSEC_PER_USEC)
#define LAST_RETRY_NS (20 * NSEC_PER_MSEC)

struct address {
	struct sockaddr_un un;
	socklen_t len;
};

union control {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(ZCOLL_MAX_FDS * sizeof(int))];
};

/* @lock is held from the making of a socket until it is listed. */
static struct {
	pthread_mutex_t lock;
	int *socks;
	size_t nr;
} live = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* A new socket, or with a @listener an accepted one. Sets errno on failure. */
static int open_socket(int listener, int family, int type)
{
	const int flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
	int *socks, sock = -1;

	zcoll_lock_sigsave(&live.lock);
	socks = reallocarray(live.socks, live.nr + 1, sizeof(*socks));
	if (socks) {
		live.socks = socks;
		sock = listener < 0 ? socket(family, type | flags, 0) :
				      accept4(listener, NULL, NULL, flags);
	}
	if (sock >= 0)
		socks[live.nr++] = sock;
	zcoll_unlock_sigrestore(&live.lock);
	return sock;
}

int zcoll_socket_accept(int listener)
{
	return open_socket(listener, 0, 0);
}

int zcoll_socket_open(int family, int type)
{
	return open_socket(-1, family, type);
}

void zcoll_socket_close(int sock)
{
	zcoll_lock_sigsave(&live.lock);
	for (size_t i = 0; i < live.nr; i++)
		if (live.socks[i] == sock)
			live.socks[i] = live.socks[--live.nr];
	close(sock);
	zcoll_unlock_sigrestore(&live.lock);
}

void zcoll_socket_before_fork(void)
{
	zcoll_lock_sigsave(&live.lock);
}

void zcoll_socket_after_fork(bool in_child)
{
	while (in_child && live.nr)
		close(live.socks[--live.nr]);
	zcoll_unlock_sigrestore(&live.lock);
}

void zcoll_fds_close(struct zcoll_fds *fds)
{
	while (fds->nr)
		close(fds->fd[--fds->nr]);
}

/* Any user can list abstract names, so they show only a hash of the job. */
static int make_address(const char *job, struct address *address)
{
	char *path = address->un.sun_path;
	size_t size = sizeof(address->un.sun_path);
	size_t len;

	address->un = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (*job == '/') {
		len = snprintf(path, size, "%s", job);
		if (len >= size)
			return zcoll_error(
				-EINVAL,
				"ZCOLL_ROOT=%s: a socket's path has at most %zu bytes",
				job, size - 1);
	} else {
		len = snprintf(path + 1, size - 1, "zcoll/%u/%016" PRIx64,
			       geteuid(), hash_text(job, strlen(job)));
	}
	address->len = offsetof(struct sockaddr_un, sun_path) + len + 1;
	return 0;
}

static int new_socket(void)
{
	int sock = zcoll_socket_open(AF_UNIX, SOCK_SEQPACKET);

	return sock < 0 ? zcoll_errno("cannot make a Unix socket") : sock;
}

static int try_connect(const struct address *address)
{
	int sock = new_socket();
	int err;

	if (sock < 0 ||
	    !connect(sock, (const struct sockaddr *)&address->un, address->len))
		return sock;
	err = last_errno();
	zcoll_socket_close(sock);
	return err;
}

/* A job that was killed during init leaves its socket file behind. */
static void remove_if_abandoned(const char *path, const struct address *address)
{
	struct stat file;
	int sock;

	if (lstat(path, &file) || !S_ISSOCK(file.st_mode))
		return;
	sock = try_connect(address);
	if (sock >= 0)
		zcoll_socket_close(sock);
	else if (sock == -ECONNREFUSED)
		unlink(path);
}

int zcoll_socket_listen(const char *job)
{
	struct address address;
	int sock, err;

	err = make_address(job, &address);
	if (err)
		return err;
	if (*job == '/')
		remove_if_abandoned(job, &address);
	sock = new_socket();
	if (sock < 0)
		return sock;
	if (!bind(sock, (struct sockaddr *)&address.un, address.len) &&
	    !listen(sock, SOMAXCONN))
		return sock;
	if (errno == EADDRINUSE)
		err = zcoll_error(
			-EADDRINUSE,
			"\"%s\" is in use by another rank 0, of this job or another: give each job its own ZCOLL_ROOT",
			job);
	else
		err = zcoll_errno("cannot listen at \"%s\"", job);
	zcoll_socket_close(sock);
	return err;
}

void zcoll_socket_unlisten(const char *job, int listener)
{
	if (*job == '/')
		unlink(job);
	zcoll_socket_close(listener);
}

bool zcoll_socket_trusted(int sock, pid_t *pid)
{
	struct ucred other;
	socklen_t len = sizeof(other);

	if (getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &other, &len))
		return false;
	*pid = other.pid;
	return other.uid == geteuid();
}

int zcoll_socket_connect(const struct zcoll_identity *identity,
			 uint64_t deadline)
{
	const char *job = identity->job;
	uint64_t retry = FIRST_RETRY_NS;
	struct address address;
	int sock = make_address(job, &address);
	pid_t pid;

	if (sock)
		return sock;
	while ((sock = try_connect(&address)) < 0) {
		struct timespec nap = to_timespec(retry);

		if (sock != -ECONNREFUSED && sock != -ENOENT && sock != -EAGAIN)
			return zcoll_error(sock,
					   "cannot reach rank 0 at \"%s\": %s",
					   job, strerror(-sock));
		if (zcoll_job_uses_tcp(identity))
			return -EREMOTE;
		if (awake_ns() >= deadline)
			return zcoll_error(
				-ETIMEDOUT,
				"timed out waiting for rank 0 to open \"%s\" on this node",
				job);
		nanosleep(&nap, NULL);
		retry = min_size(retry + retry / 2, LAST_RETRY_NS);
	}
	if (zcoll_socket_trusted(sock, &pid))
		return sock;
	zcoll_socket_close(sock);
	return zcoll_error(-EACCES, "\"%s\" belongs to another user", job);
}

int zcoll_socket_try_connect(const char *job)
{
	struct address address;
	int sock = make_address(job, &address) ?: try_connect(&address);
	pid_t pid;

	if (sock < 0 || zcoll_socket_trusted(sock, &pid))
		return sock;
	zcoll_socket_close(sock);
	return -EACCES;
}

void zcoll_socket_notify(const char *job, const void *message, size_t len)
{
	int sock = zcoll_socket_try_connect(job);

	if (sock < 0)
		return;
	zcoll_socket_send(sock, message, len, NULL);
	zcoll_socket_close(sock);
}

int zcoll_poll_timeout(uint64_t deadline)
{
	uint64_t nap = zcoll_nap_ns(awake_ns(), deadline);

	return nap ? (int)(nap / NSEC_PER_MSEC + 1) : 0;
}

int zcoll_poll_sparse(struct pollfd *polls, size_t nr, uint64_t deadline)
{
	struct pollfd *open = calloc(nr, sizeof(*open));
	size_t nr_open = 0;
	int ready, err;

	if (!open)
		return -1;
	for (size_t i = 0; i < nr; i++)
		if (polls[i].fd >= 0)
			open[nr_open++] = polls[i];
	ready = poll(open, nr_open, zcoll_poll_timeout(deadline));
	err = errno;
	while (nr--) {
		polls[nr].revents = 0;
		if (ready > 0 && polls[nr].fd >= 0)
			polls[nr].revents = open[--nr_open].revents;
	}
	free(open);
	errno = err;
	return ready;
}

/* Each side has one short message in flight at most, so this cannot block. */
int zcoll_socket_send(int sock, const void *message, size_t len,
		      const struct zcoll_fds *fds)
{
	struct iovec iov = { (void *)message, len };
	struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (fds && fds->nr) {
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fds->nr * sizeof(int));
		control.align.cmsg_level = SOL_SOCKET;
		control.align.cmsg_type = SCM_RIGHTS;
		control.align.cmsg_len = CMSG_LEN(fds->nr * sizeof(int));
		memcpy(control.bytes + CMSG_LEN(0), fds->fd,
		       fds->nr * sizeof(int));
	}
	if (sendmsg(sock, &header, MSG_NOSIGNAL) >= 0)
		return 0;
	return errno == EPIPE ? -ECONNRESET : last_errno();
}

static ssize_t receive_now(int sock, void *message, size_t size,
			   struct zcoll_fds *fds)
{
	struct iovec iov = { message, size };
	union control control;
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t len = recvmsg(sock, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
	const struct cmsghdr *rights;

	/*
	 * A reset is reported once, ahead of any message that is still queued.
	 * So is the end of the stream, if the peer sends a message and closes
	 * just after the kernel has found the queue empty. So try again.
	 */
	if (!len || (len < 0 && errno == ECONNRESET)) {
		header.msg_controllen = sizeof(control);
		len = recvmsg(sock, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
	}
	if (len < 0)
		return last_errno();
	rights = CMSG_FIRSTHDR(&header);
	if (rights && rights->cmsg_type == SCM_RIGHTS) {
		fds->nr = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds->fd, control.bytes + CMSG_LEN(0),
		       fds->nr * sizeof(int));
	}
	if (len && !(header.msg_flags & MSG_CTRUNC))
		return len;
	zcoll_fds_close(fds);
	return len ? -EMFILE : -ECONNRESET;
}

ssize_t zcoll_socket_receive(int sock, void *message, size_t size,
			     struct zcoll_fds *fds, uint64_t deadline)
{
	struct pollfd readable = { .fd = sock, .events = POLLIN };
	ssize_t len;

	fds->nr = 0;
	while ((len = receive_now(sock, message, size, fds)) == -EAGAIN) {
		if (awake_ns() >= deadline)
			return -ETIMEDOUT;
		poll(&readable, 1, zcoll_poll_timeout(deadline));
	}
	return len;
}
