// SPDX-License-Identifier: MIT
/* The first half of the Unix bootstrap: rank 0 gathers the other ranks. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "boot/unix/wire.h"

/*
 * Rank 0's state. @polls has the listener, the ranks from 1, and then @pending.
 */
struct server {
	struct zcoll_unix_bootstrap *bootstrap;
	struct pollfd *polls;
	struct pollfd *pending;
	int max_pending;
	int next_pending;
	int nr_joined;
};

static void send_error(int sock, int err)
{
	struct reply reply = { .error = err };

	snprintf(reply.text, sizeof(reply.text), "%s", zcoll_last_error());
	zcoll_socket_send(sock, &reply, offsetof(struct reply, domain_id),
			  NULL);
}

static bool has_joined(const void *bootstrap, int rank)
{
	return !rank ||
	       ((const struct zcoll_unix_bootstrap *)bootstrap)->socks[rank] >=
		       0;
}

static int name_missing(const struct zcoll_unix_bootstrap *bootstrap)
{
	return zcoll_bootstrap_name_missing(bootstrap->identity, has_joined,
					    bootstrap, " on this node");
}

static int check_hello(const struct zcoll_unix_bootstrap *bootstrap,
		       const struct hello *hello, size_t len)
{
	if (hello->version == ZCOLL_PROTOCOL_VERSION && len != sizeof(*hello))
		return zcoll_error(-EPROTO, "rank %d sent a malformed hello",
				   hello->rank);
	return zcoll_bootstrap_check(
		bootstrap->identity, hello->version, hello->size, hello->rank,
		hello->fingerprint,
		hello->rank < 0 || hello->rank >= bootstrap->identity->size ||
			has_joined(bootstrap, hello->rank));
}

/* Admits a pending connection as a rank, or closes one that is not zcoll's. */
static int recv_hello(struct server *server, struct pollfd *conn)
{
	struct zcoll_unix_bootstrap *bootstrap = server->bootstrap;
	struct hello hello = { 0 };
	struct zcoll_fds fds;
	ssize_t len =
		zcoll_socket_receive(conn->fd, &hello, sizeof(hello), &fds, 0);
	int err = 0;

	zcoll_fds_close(&fds);
	if (len == -ETIMEDOUT)
		return 0;
	if (len == -EMFILE)
		err = lost(-EMFILE, hello.rank);
	else if (len < (ssize_t)offsetof(struct hello, shm_addr) ||
		 hello.magic != MAGIC)
		goto refuse;
	else
		err = check_hello(bootstrap, &hello, len);
	if (err) {
		send_error(conn->fd, err);
		goto refuse;
	}
	bootstrap->shm_addrs[hello.rank] = hello.shm_addr;
	bootstrap->paths |= hello.paths;
	bootstrap->socks[hello.rank] = conn->fd;
	server->polls[hello.rank].fd = conn->fd;
	server->nr_joined++;
	conn->fd = -1;
	return 0;

refuse:
	zcoll_poll_close(conn);
	return err;
}

/* Silent connections cannot fill the table: a new one replaces the oldest. */
static int accept_pending(struct server *server)
{
	int sock = zcoll_socket_accept(server->polls[0].fd);
	struct pollfd *conn = &server->pending[server->next_pending];
	pid_t pid;

	if (sock < 0 && (errno == EAGAIN || errno == ECONNABORTED))
		return 0;
	if (sock < 0)
		return zcoll_errno(
			"rank 0 cannot accept a rank (see ulimit -n)");
	if (!zcoll_socket_trusted(sock, &pid)) {
		zcoll_socket_close(sock);
		return 0;
	}
	zcoll_poll_close(conn);
	conn->fd = sock;
	server->next_pending = (server->next_pending + 1) % server->max_pending;
	return recv_hello(server, conn);
}

/* Returns 0 for the byte that a rank sends when it times out. */
static int recv_from_rank(const struct zcoll_unix_bootstrap *bootstrap,
			  int rank)
{
	struct zcoll_fds fds;
	char byte = 0;
	ssize_t len =
		zcoll_socket_receive(bootstrap->socks[rank], &byte, 1, &fds, 0);

	zcoll_fds_close(&fds);
	if (len < 0)
		return lost((int)len, rank);
	return byte == *USE_TCP ? -EREMOTE : 0;
}

static int serve_once(struct server *server)
{
	const struct zcoll_unix_bootstrap *bootstrap = server->bootstrap;
	int size = bootstrap->identity->size;
	int err = 0;

	if (zcoll_job_uses_tcp(bootstrap->identity))
		return -EREMOTE;
	if (awake_ns() >= bootstrap->deadline)
		return name_missing(bootstrap);
	if (zcoll_poll_sparse(server->polls, size + server->max_pending,
			      next_check(bootstrap)) < 0)
		return errno == EINTR ? 0 : zcoll_errno("poll");
	for (int rank = 1; rank < size; rank++)
		if (server->polls[rank].revents)
			return recv_from_rank(bootstrap, rank) ?:
				       name_missing(bootstrap);
	for (int i = 0; !err && i < server->max_pending; i++)
		if (server->pending[i].revents)
			err = recv_hello(server, &server->pending[i]);
	if (!err && server->polls[0].revents)
		err = accept_pending(server);
	return err;
}

/*
 * Sends @err to the clients still queued, which would otherwise report our
 * death.
 */
static void reject_queued(int listener, int err)
{
	int sock;
	pid_t pid;

	shutdown(listener, SHUT_RD);
	while ((sock = zcoll_socket_accept(listener)) >= 0) {
		if (zcoll_socket_trusted(sock, &pid))
			send_error(sock, err);
		zcoll_socket_close(sock);
	}
}

/* The other rank 0 could take our ranks for its own, so it must fail too. */
static void fail_duplicate_server(const struct zcoll_unix_bootstrap *bootstrap)
{
	const struct hello hello = hello_of(bootstrap);

	zcoll_socket_notify(bootstrap->identity->job, &hello, sizeof(hello));
}

static int run_server(struct zcoll_unix_bootstrap *bootstrap)
{
	int size = bootstrap->identity->size;
	struct server server = {
		.bootstrap = bootstrap,
		.max_pending = size + ZCOLL_SPARE_PENDING,
		.nr_joined = 1,
	};
	int listener, err = 0;

	server.polls = calloc(size + server.max_pending, sizeof(*server.polls));
	if (!server.polls)
		return zcoll_no_memory();
	listener = zcoll_socket_listen(bootstrap->identity->job);
	if (listener == -EADDRINUSE &&
	    zcoll_root_is_public(bootstrap->identity))
		fail_duplicate_server(bootstrap);
	if (listener < 0) {
		free(server.polls);
		return listener;
	}
	server.pending = server.polls + size;
	for (int i = 0; i < size + server.max_pending; i++)
		server.polls[i] =
			(struct pollfd){ i ? -1 : listener, POLLIN, 0 };

	while (!err && server.nr_joined < size)
		err = serve_once(&server);

	if (err)
		reject_queued(listener, err);
	/*
	 * Before any reply, so that a rank's next init finds the next server.
	 */
	zcoll_socket_unlisten(bootstrap->identity->job, listener);
	for (int i = 0; i < server.max_pending; i++) {
		if (err && server.pending[i].fd >= 0)
			send_error(server.pending[i].fd, err);
		zcoll_poll_close(&server.pending[i]);
	}
	free(server.polls);
	return err;
}

int zcoll_unix_bootstrap_gather(struct zcoll_unix_bootstrap *bootstrap,
				const struct zcoll_shm_addr *shm_addr)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	size_t size = identity->size;

	bootstrap->domain_fd = -1;
	bootstrap->shm_addrs = calloc(size, sizeof(*bootstrap->shm_addrs));
	bootstrap->socks = calloc(size, sizeof(*bootstrap->socks));
	if (bootstrap->socks)
		memset(bootstrap->socks, -1, size * sizeof(*bootstrap->socks));
	if (!bootstrap->shm_addrs || !bootstrap->socks)
		return zcoll_no_memory();
	bootstrap->shm_addrs[identity->rank] = *shm_addr;
	if (size == 1)
		return 0;
	return identity->rank ? zcoll_unix_client_run(bootstrap) :
				run_server(bootstrap);
}

void zcoll_unix_bootstrap_close(struct zcoll_unix_bootstrap *bootstrap, int err)
{
	for (int i = 0; bootstrap->socks && i < bootstrap->identity->size;
	     i++) {
		if (bootstrap->socks[i] < 0)
			continue;
		if (err && !bootstrap->identity->rank)
			send_error(bootstrap->socks[i], err);
		zcoll_socket_close(bootstrap->socks[i]);
	}
	if (bootstrap->domain_fd >= 0)
		close(bootstrap->domain_fd);
	free(bootstrap->socks);
	free(bootstrap->shm_addrs);
}
