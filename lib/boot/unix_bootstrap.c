// SPDX-License-Identifier: MIT
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "base/error.h"
#include "boot/unix_bootstrap.h"
#include "boot/socket.h"

#define MAGIC 0x6c6f637aU
#define SHM_ADDRS_PER_REPLY (ZCOLL_MAX_FDS - 1)
/* How often a rank that waits asks whether the job meets elsewhere. */
#define GLANCE_NS (20 * NSEC_PER_MSEC)
/* The byte that says that it does, and the one that answers a reply. */
#define ELSEWHERE "E"
#define ANSWER "A"
/* Arenas go round in this many batches, unless those would be shorter than this. */
#define NR_BATCHES 16
#define SHORTEST_BATCH 4
/*
 * A batch goes to this many ranks at once. The kernel holds descriptors in flight
 * to RLIMIT_NOFILE too, and in a large job these are half as many as its ranks.
 */
#define WINDOW (NR_BATCHES / 2)
#define MAX_NAMED 8

/* The first four fields are the same in every version. */
struct hello {
	uint32_t magic;
	uint32_t version;
	int32_t rank;
	int32_t size;
	struct zcoll_shm_addr shm_addr;
	uint32_t mark;
	uint32_t paths;
};

/*
 * Its descriptors are the arenas of the cards, but for the receiver's own, and
 * then the domain if @domain_id is set. @error and @text are the same in every
 * version. The receiver answers each with ANSWER, and if there are no cards with
 * its arena. Any other byte says that its time is up.
 */
struct reply {
	int32_t error;
	uint32_t nr_shm_addrs;
	char text[ZCOLL_MESSAGE_SIZE];
	uint64_t domain_id;
	struct zcoll_shm_addr shm_addrs[SHM_ADDRS_PER_REPLY];
};

/* Rank 0's state. @polls is the listener, the ranks from 1, then @callers. */
struct lobby {
	struct zcoll_unix_bootstrap *meeting;
	struct pollfd *polls;
	struct pollfd *callers;
	int max_callers;
	int next_caller;
	int nr_joined;
};

static int lost(int err, int rank)
{
	if (err == -ECONNRESET)
		return zcoll_error(err, "rank %d died during init", rank);
	if (err == -ETIMEDOUT)
		return zcoll_error(err, "timed out waiting for rank %d", rank);
	return zcoll_error(err, "cannot talk to rank %d: %s%s", rank,
			   strerror(-err),
			   err == -EMFILE ? "; raise ulimit -n" : "");
}

static void send_error(int sock, int err)
{
	struct reply reply = { .error = err };

	snprintf(reply.text, sizeof(reply.text), "%s", zcoll_last_error());
	zcoll_socket_send(sock, &reply, offsetof(struct reply, domain_id),
			  NULL);
}

int zcoll_unix_bootstrap_name_missing(const struct zcoll_identity *identity,
				      bool (*joined)(const void *arg, int rank),
				      const void *arg, const char *where)
{
	char text[ZCOLL_MESSAGE_SIZE / 2] = "";
	int missing = 0;

	for (int rank = 0; rank < identity->size; rank++)
		if (!joined(arg, rank) && missing++ < MAX_NAMED)
			zcoll_append(text, sizeof(text), "%srank %d",
				     *text ? ", " : "", rank);
	if (missing > MAX_NAMED)
		zcoll_append(text, sizeof(text), " and %d more",
			     missing - MAX_NAMED);
	return zcoll_error(-ETIMEDOUT,
			   "timed out waiting for %s to join \"%s\"%s", text,
			   identity->job, where);
}

static bool has_joined(const void *meeting, int rank)
{
	return !rank ||
	       ((const struct zcoll_unix_bootstrap *)meeting)->socks[rank] >= 0;
}

static int name_missing(const struct zcoll_unix_bootstrap *meeting)
{
	return zcoll_unix_bootstrap_name_missing(meeting->identity, has_joined,
						 meeting, " on this node");
}

int zcoll_unix_bootstrap_check(const struct zcoll_identity *identity,
			       uint32_t version, int size, int rank,
			       uint32_t mark, bool taken)
{
	if (version != ZCOLL_PROTOCOL_VERSION)
		return zcoll_error(
			-EPROTO,
			"ranks disagree on the library's protocol version: rank %d has %u, rank %d has %u",
			identity->rank, ZCOLL_PROTOCOL_VERSION, rank, version);
	if (size != identity->size)
		return zcoll_error(
			-EPROTO,
			"ranks disagree on size: rank %d has %d, rank %d has %d",
			identity->rank, identity->size, rank, size);
	if (mark != identity->mark)
		return zcoll_error(
			-EPROTO,
			"ranks %d and %d differ in program, user, Slurm job or ZCOLL_JOB: give each job its own ZCOLL_ROOT, or if they are one job, the same ZCOLL_JOB",
			identity->rank, rank);
	if (taken)
		return zcoll_error(
			-EPROTO,
			"two processes claim to be rank %d of \"%s\": give each job its own ZCOLL_ROOT",
			rank, identity->job);
	return 0;
}

static int check_hello(const struct zcoll_unix_bootstrap *meeting,
		       const struct hello *hello, size_t len)
{
	if (hello->version == ZCOLL_PROTOCOL_VERSION && len != sizeof(*hello))
		return zcoll_error(-EPROTO, "rank %d sent a malformed hello",
				   hello->rank);
	return zcoll_unix_bootstrap_check(
		meeting->identity, hello->version, hello->size, hello->rank,
		hello->mark,
		hello->rank < 0 || hello->rank >= meeting->identity->size ||
			has_joined(meeting, hello->rank));
}

/* The deadline, or sooner if there is another meeting to keep an eye on. */
static uint64_t next_glance(const struct zcoll_unix_bootstrap *meeting)
{
	if (!meeting->identity->elsewhere)
		return meeting->deadline;
	return min_size(meeting->deadline, awake_ns() + GLANCE_NS);
}

static void hang_up(struct pollfd *caller)
{
	if (caller->fd >= 0)
		zcoll_socket_close(caller->fd);
	caller->fd = -1;
}

/* Admits a caller as a rank, or hangs up on one that does not speak zcoll. */
static int hear_caller(struct lobby *lobby, struct pollfd *caller)
{
	struct zcoll_unix_bootstrap *meeting = lobby->meeting;
	struct hello hello = { 0 };
	struct zcoll_fds fds;
	ssize_t len = zcoll_socket_receive(caller->fd, &hello, sizeof(hello),
					   &fds, 0);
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
		err = check_hello(meeting, &hello, len);
	if (err) {
		send_error(caller->fd, err);
		goto refuse;
	}
	meeting->shm_addrs[hello.rank] = hello.shm_addr;
	meeting->paths |= hello.paths;
	meeting->socks[hello.rank] = caller->fd;
	lobby->polls[hello.rank].fd = caller->fd;
	lobby->nr_joined++;
	caller->fd = -1;
	return 0;

refuse:
	hang_up(caller);
	return err;
}

/* Silent callers cannot fill the lobby: the oldest makes way. */
static int accept_caller(struct lobby *lobby)
{
	int sock = zcoll_socket_accept(lobby->polls[0].fd);
	struct pollfd *caller = &lobby->callers[lobby->next_caller];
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
	hang_up(caller);
	caller->fd = sock;
	lobby->next_caller = (lobby->next_caller + 1) % lobby->max_callers;
	return hear_caller(lobby, caller);
}

/* Returns 0 for the byte that a rank sends when its time is up. */
static int hear_rank(const struct zcoll_unix_bootstrap *meeting, int rank)
{
	struct zcoll_fds fds;
	char byte = 0;
	ssize_t len =
		zcoll_socket_receive(meeting->socks[rank], &byte, 1, &fds, 0);

	zcoll_fds_close(&fds);
	if (len < 0)
		return lost((int)len, rank);
	return byte == *ELSEWHERE ? -EREMOTE : 0;
}

static int serve_lobby(struct lobby *lobby)
{
	const struct zcoll_unix_bootstrap *meeting = lobby->meeting;
	int size = meeting->identity->size;
	int err = 0;

	if (zcoll_unix_bootstraps_elsewhere(meeting->identity))
		return -EREMOTE;
	if (awake_ns() >= meeting->deadline)
		return name_missing(meeting);
	if (zcoll_poll_sparse(lobby->polls, size + lobby->max_callers,
			      next_glance(meeting)) < 0)
		return errno == EINTR ? 0 : zcoll_errno("poll");
	for (int rank = 1; rank < size; rank++)
		if (lobby->polls[rank].revents)
			return hear_rank(meeting, rank) ?:
							  name_missing(meeting);
	for (int i = 0; !err && i < lobby->max_callers; i++)
		if (lobby->callers[i].revents)
			err = hear_caller(lobby, &lobby->callers[i]);
	if (!err && lobby->polls[0].revents)
		err = accept_caller(lobby);
	return err;
}

/* Those still in the listener's queue would take its closing for a death. */
static void turn_away(int listener, int err)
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

static struct hello hello_of(const struct zcoll_unix_bootstrap *meeting)
{
	const struct zcoll_identity *identity = meeting->identity;

	return (struct hello){
		.magic = MAGIC,
		.version = ZCOLL_PROTOCOL_VERSION,
		.rank = identity->rank,
		.size = identity->size,
		.shm_addr = meeting->shm_addrs[identity->rank],
		.mark = identity->mark,
		.paths = meeting->paths,
	};
}

/* The other rank 0 could take our ranks for its own, so it must fail too. */
static void object(const struct zcoll_unix_bootstrap *meeting)
{
	const struct hello hello = hello_of(meeting);

	zcoll_socket_tell(meeting->identity->job, &hello, sizeof(hello));
}

static int host(struct zcoll_unix_bootstrap *meeting)
{
	int size = meeting->identity->size;
	struct lobby lobby = {
		.meeting = meeting,
		.max_callers = size + ZCOLL_SPARE_CALLERS,
		.nr_joined = 1,
	};
	int listener, err = 0;

	lobby.polls = calloc(size + lobby.max_callers, sizeof(*lobby.polls));
	if (!lobby.polls)
		return zcoll_no_memory();
	listener = zcoll_socket_listen(meeting->identity->job);
	if (listener == -EADDRINUSE && zcoll_root_is_public(meeting->identity))
		object(meeting);
	if (listener < 0) {
		free(lobby.polls);
		return listener;
	}
	lobby.callers = lobby.polls + size;
	for (int i = 0; i < size + lobby.max_callers; i++)
		lobby.polls[i] =
			(struct pollfd){ i ? -1 : listener, POLLIN, 0 };

	while (!err && lobby.nr_joined < size)
		err = serve_lobby(&lobby);

	if (err)
		turn_away(listener, err);
	/* Before any reply, so that a rank's next init finds the next lobby. */
	zcoll_socket_unlisten(meeting->identity->job, listener);
	for (int i = 0; i < lobby.max_callers; i++) {
		if (err && lobby.callers[i].fd >= 0)
			send_error(lobby.callers[i].fd, err);
		hang_up(&lobby.callers[i]);
	}
	free(lobby.polls);
	return err;
}

static int send_reply(const struct zcoll_unix_bootstrap *meeting, int rank,
		      const struct reply *reply, const struct zcoll_fds *fds)
{
	int err = zcoll_socket_send(meeting->socks[rank], reply, sizeof(*reply),
				    fds);

	return err ? lost(err, rank) : 0;
}

/* If an arena comes with it, that is put in @arena, which is otherwise NULL. */
static int await_answer(const struct zcoll_unix_bootstrap *meeting, int rank,
			int *arena)
{
	uint64_t deadline = time_add(max_size(meeting->deadline, awake_ns()),
				     ZCOLL_GRACE_NS);
	char byte = 0;

	while (byte != *ANSWER && byte != *ELSEWHERE) {
		struct zcoll_fds fds;
		ssize_t len = zcoll_socket_receive(meeting->socks[rank], &byte,
						   1, &fds, deadline);

		if (len < 0)
			return lost((int)len, rank);
		if (arena && fds.nr && byte == *ANSWER)
			*arena = fds.fd[--fds.nr];
		zcoll_fds_close(&fds);
	}
	return byte == *ELSEWHERE ? -EREMOTE : 0;
}

/**
 * struct batch
 * @first: its first rank
 * @nr: its ranks
 * @arenas: theirs; -1 for a rank of this process, for the reason in mem/arena.h
 */
struct batch {
	int first, nr;
	int arenas[SHM_ADDRS_PER_REPLY];
};

/* close_batch() must follow, whatever the result. */
static int fetch_batch(const struct zcoll_unix_bootstrap *meeting, int first,
		       int most, struct batch *batch)
{
	static const struct reply no_shm_addrs;
	int err = 0;

	batch->first = first;
	batch->nr = (int)min_size(most, meeting->identity->size - first);
	memset(batch->arenas, -1, sizeof(batch->arenas));
	for (int i = !first; !err && i < batch->nr; i++)
		err = send_reply(meeting, first + i, &no_shm_addrs, NULL);
	for (int i = !first; !err && i < batch->nr; i++)
		err = await_answer(meeting, first + i, &batch->arenas[i]);
	return err;
}

static void close_batch(const struct batch *batch)
{
	for (int i = 0; i < batch->nr; i++)
		if (batch->arenas[i] >= 0)
			close(batch->arenas[i]);
}

static int send_batch(const struct zcoll_unix_bootstrap *meeting, int rank,
		      const struct batch *batch, uint64_t domain_id,
		      int domain_fd)
{
	struct reply reply = { .nr_shm_addrs = batch->nr };
	struct zcoll_fds fds = { .nr = 0 };

	for (int i = 0; i < batch->nr; i++) {
		int fd = batch->arenas[i];

		reply.shm_addrs[i] = meeting->shm_addrs[batch->first + i];
		if (reply.shm_addrs[i].process !=
		    meeting->shm_addrs[rank].process)
			fds.fd[fds.nr++] = fd < 0 ? meeting->arena_fd : fd;
	}
	if (domain_fd >= 0 &&
	    batch->first + batch->nr == meeting->identity->size) {
		reply.domain_id = domain_id;
		fds.fd[fds.nr++] = domain_fd;
	}
	return send_reply(meeting, rank, &reply, &fds);
}

static int share_batch(const struct zcoll_unix_bootstrap *meeting,
		       const struct batch *batch, uint64_t domain_id,
		       int domain_fd)
{
	int size = meeting->identity->size, err = 0;

	for (int rank = 1; !err && rank < size + WINDOW; rank++) {
		if (rank > WINDOW)
			err = await_answer(meeting, rank - WINDOW, NULL);
		if (!err && rank < size)
			err = send_batch(meeting, rank, batch, domain_id,
					 domain_fd);
	}
	return err;
}

static int add_peer(const struct zcoll_unix_bootstrap *meeting, int rank,
		    int fd)
{
	return meeting->add_peer(meeting->arg, rank, &meeting->shm_addrs[rank],
				 fd);
}

/* Its ranks have all they need, and hear of any later failure from our block. */
static int keep_batch(struct zcoll_unix_bootstrap *meeting,
		      const struct batch *batch)
{
	int err = 0;

	for (int i = !batch->first; !err && i < batch->nr; i++) {
		int rank = batch->first + i;

		zcoll_socket_close(meeting->socks[rank]);
		meeting->socks[rank] = -1;
		err = add_peer(meeting, rank, batch->arenas[i]);
	}
	return err;
}

int zcoll_unix_bootstrap_share(struct zcoll_unix_bootstrap *meeting,
			       uint64_t domain_id, int domain_fd)
{
	int size = meeting->identity->size, err = 0;
	int most = (int)min_size(max_size(size / NR_BATCHES, SHORTEST_BATCH),
				 SHM_ADDRS_PER_REPLY);
	struct batch batch;

	for (int first = 0; !err && first < size; first += most) {
		err = fetch_batch(meeting, first, most, &batch) ?:
			      share_batch(meeting, &batch, domain_id,
					  domain_fd);
		close_batch(&batch);
	}
	for (int first = 0; !err && first < size; first += most) {
		err = fetch_batch(meeting, first, most, &batch) ?:
			      keep_batch(meeting, &batch);
		close_batch(&batch);
	}
	return err;
}

/* A rank's progress. @next is the first rank whose card it lacks. */
struct visit {
	int next;
	bool with_host;
	bool done;
};

static bool is_sound(const struct zcoll_unix_bootstrap *meeting,
		     const struct reply *reply, const struct zcoll_fds *fds,
		     const struct visit *visit)
{
	uint64_t self = meeting->shm_addrs[meeting->identity->rank].process;
	size_t expected = !!reply->domain_id;

	if (reply->nr_shm_addrs > SHM_ADDRS_PER_REPLY ||
	    visit->next + (int)reply->nr_shm_addrs > meeting->identity->size ||
	    (reply->domain_id && meeting->domain_fd >= 0))
		return false;
	for (uint32_t i = 0; i < reply->nr_shm_addrs; i++)
		expected += reply->shm_addrs[i].process != self;
	return fds->nr == expected;
}

/* Takes the domain out of @fds, and leaves the arenas. */
static int take_reply(struct zcoll_unix_bootstrap *meeting,
		      const struct reply *reply, struct zcoll_fds *fds,
		      struct visit *visit)
{
	int ours = meeting->identity->rank, err = 0;
	uint64_t self = meeting->shm_addrs[ours].process;
	const struct zcoll_fds arena = {
		.fd = { meeting->arena_fd },
		.nr = !reply->nr_shm_addrs && !visit->with_host,
	};
	size_t taken = 0;

	/* First, so that rank 0 can go on to the next. */
	err = zcoll_socket_send(meeting->socks[0], ANSWER, 1, &arena);
	/* If it has hung up it may have said why, which comes next. */
	if (err && err != -ECONNRESET)
		return lost(err, 0);
	visit->done = !err && visit->next == meeting->identity->size;
	if (reply->domain_id) {
		meeting->domain_id = reply->domain_id;
		meeting->domain_fd = fds->fd[--fds->nr];
	}
	err = 0;
	for (uint32_t i = 0; !err && i < reply->nr_shm_addrs; i++) {
		int rank = visit->next++;
		int fd = reply->shm_addrs[i].process == self ? -1 :
							       fds->fd[taken++];

		if (rank == ours)
			continue;
		meeting->shm_addrs[rank] = reply->shm_addrs[i];
		err = add_peer(meeting, rank, fd);
	}
	return err;
}

static int hear_reply(struct zcoll_unix_bootstrap *meeting, struct visit *visit)
{
	int sock = meeting->socks[0];
	struct reply reply = { 0 };
	struct zcoll_fds fds;
	ssize_t len;

	/* A rank that hosts the other meeting must serve it from here. */
	while ((len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   next_glance(meeting))) ==
		       -ETIMEDOUT &&
	       awake_ns() < meeting->deadline) {
		if (meeting->identity->hosts &&
		    zcoll_unix_bootstraps_elsewhere(meeting->identity)) {
			zcoll_socket_send(sock, ELSEWHERE, 1, NULL);
			return -EREMOTE;
		}
	}
	if (len == -ETIMEDOUT && !zcoll_socket_send(sock, "", 1, NULL))
		len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   awake_ns() + ZCOLL_GRACE_NS);
	if (len < 0)
		return lost((int)len, 0);
	if (!reply.error && len == sizeof(reply) &&
	    is_sound(meeting, &reply, &fds, visit)) {
		int err = take_reply(meeting, &reply, &fds, visit);

		zcoll_fds_close(&fds);
		return err;
	}
	zcoll_fds_close(&fds);
	if (reply.error < 0)
		return zcoll_error(reply.error, "%.*s",
				   (int)sizeof(reply.text) - 1, reply.text);
	return zcoll_error(-EPROTO, "what listens at \"%s\" is not zcoll",
			   meeting->identity->job);
}

static int visit_host(struct zcoll_unix_bootstrap *meeting)
{
	const struct zcoll_identity *identity = meeting->identity;
	const struct hello hello = hello_of(meeting);
	struct visit visit = { 0 };
	int sock = zcoll_socket_connect(identity, meeting->deadline);
	pid_t host_pid = 0;
	int err;

	if (sock < 0)
		return sock;
	meeting->socks[0] = sock;
	zcoll_socket_trusted(sock, &host_pid);
	visit.with_host = host_pid == getpid();
	err = zcoll_socket_send(sock, &hello, sizeof(hello), NULL);
	/* Rank 0 may have said why before it hung up. */
	if (err && err != -ECONNRESET)
		return lost(err, 0);
	err = 0;
	while (!err && !visit.done)
		err = hear_reply(meeting, &visit);
	return err;
}

int zcoll_unix_bootstrap_gather(struct zcoll_unix_bootstrap *meeting,
				const struct zcoll_shm_addr *shm_addr)
{
	const struct zcoll_identity *identity = meeting->identity;
	size_t size = identity->size;

	meeting->domain_fd = -1;
	meeting->shm_addrs = calloc(size, sizeof(*meeting->shm_addrs));
	meeting->socks = calloc(size, sizeof(*meeting->socks));
	if (meeting->socks)
		memset(meeting->socks, -1, size * sizeof(*meeting->socks));
	if (!meeting->shm_addrs || !meeting->socks)
		return zcoll_no_memory();
	meeting->shm_addrs[identity->rank] = *shm_addr;
	if (size == 1)
		return 0;
	return identity->rank ? visit_host(meeting) : host(meeting);
}

void zcoll_unix_bootstrap_close(struct zcoll_unix_bootstrap *meeting, int err)
{
	for (int i = 0; meeting->socks && i < meeting->identity->size; i++) {
		if (meeting->socks[i] < 0)
			continue;
		if (err && !meeting->identity->rank)
			send_error(meeting->socks[i], err);
		zcoll_socket_close(meeting->socks[i]);
	}
	if (meeting->domain_fd >= 0)
		close(meeting->domain_fd);
	free(meeting->socks);
	free(meeting->shm_addrs);
}
