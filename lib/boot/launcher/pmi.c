// SPDX-License-Identifier: MIT
/*
 * A PMI-1 client, for Hydra's protocol on PMI_FD: one line of request, one of
 * response. MPICH in this process uses the same stream, before or after us.
 * Hydra kills a job if a rank that has used the stream exits without
 * "finalize", and closes the stream of one that sends it. So "finalize" is left
 * to MPI, or else sent at exit.
 */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "boot/launcher/pmi_client.h"
#include "boot/socket.h"

#define LINE_SIZE 1024
#define KVS_NAME_SIZE 257
#define FINALIZE_TIMEOUT_NS (5 * NSEC_PER_SEC)

/*
 * @owner is stored, with release, once the stream is idle. That process must
 * send "finalize".
 */
static struct {
	int fd;
	ino_t inode;
	pid_t owner;
} stream;

/* Reads a byte at a time, so as to consume nothing that is meant for MPI. */
static int read_line(char line[LINE_SIZE], uint64_t deadline)
{
	struct pollfd ready = { .fd = stream.fd, .events = POLLIN };

	for (size_t len = 0; len < LINE_SIZE;) {
		ssize_t got = recv(stream.fd, &line[len], 1, MSG_DONTWAIT);

		if (got > 0 && line[len++] == '\n') {
			line[len - 1] = '\0';
			return 0;
		}
		if (got > 0)
			continue;
		if (!got || errno != EAGAIN)
			return -ECONNRESET;
		if (awake_ns() >= deadline)
			return -ETIMEDOUT;
		poll(&ready, 1, zcoll_poll_timeout(deadline));
	}
	return -EMSGSIZE;
}

/* Sends the request in @line, and replaces it by the response. */
static int transact(char line[LINE_SIZE], uint64_t deadline)
{
	ssize_t len = (ssize_t)strlen(line);

	if (send(stream.fd, line, len, MSG_NOSIGNAL) != len)
		return -ECONNRESET;
	return read_line(line, deadline);
}

/* Copies the value that follows @key, which is " name=". */
static bool take_field(const char *line, const char *key, char *value,
		       size_t size)
{
	const char *start = strstr(line, key);
	size_t len;

	if (!start)
		return false;
	start += strlen(key);
	len = strcspn(start, " ");
	snprintf(value, size, "%.*s", (int)len, start);
	return len < size;
}

static int bad_answer(const char *line)
{
	return zcoll_error(-EPROTO, "the launcher answered \"%.200s\"", line);
}

static int request(char line[LINE_SIZE], const char *answer)
{
	int err = transact(line, UINT64_MAX);
	char code[16];

	if (err)
		return zcoll_error(
			err,
			"cannot talk to the launcher on PMI_FD, which serves one program for each rank: %s",
			strerror(-err));
	if (strncmp(line, answer, strlen(answer)) != 0 ||
	    (take_field(line, " rc=", code, sizeof(code)) &&
	     strcmp(code, "0") != 0))
		return bad_answer(line);
	return 0;
}

#define ask(line, answer, ...) \
	(snprintf(line, LINE_SIZE, __VA_ARGS__), request(line, answer))

/* 0 for anything but a socket. */
static ino_t inode_of(int fd)
{
	struct stat file;

	return !fstat(fd, &file) && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

/*
 * The number of a closed PMI_FD may have been reused. The launcher's socket was
 * made by another process.
 */
static bool is_launchers(int fd)
{
	pid_t maker = 0;

	zcoll_socket_trusted(fd, &maker);
	return inode_of(fd) && maker != getpid() &&
	       !zcoll_mpi_flag("PMPI_Finalized");
}

static int init(char line[LINE_SIZE], char kvs[KVS_NAME_SIZE])
{
	int err = zcoll_getenv_int("PMI_FD", 0, INT_MAX, &stream.fd);

	if (err)
		return err;
	if (!is_launchers(stream.fd))
		return zcoll_error(
			-EBADF,
			"PMI_FD has been closed, by MPI_Finalize or on the way to this process");
	stream.inode = inode_of(stream.fd);
	err = ask(line, "cmd=response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n") ?:
		      ask(line, "cmd=my_kvsname", "cmd=get_my_kvsname\n");
	if (!err && !take_field(line, " kvsname=", kvs, KVS_NAME_SIZE))
		return bad_answer(line);
	return err;
}

static int broadcast(int rank, struct zcoll_id *id)
{
	char line[LINE_SIZE], kvs[KVS_NAME_SIZE];
	int err = init(line, kvs);

	if (!err && !rank)
		err = ask(line, "cmd=put_result",
			  "cmd=put kvsname=%s key=%s value=%s\n", kvs,
			  ZCOLL_PMI_KEY, id->text);
	if (!err)
		err = ask(line, "cmd=barrier_out", "cmd=barrier_in\n");
	if (!err && rank)
		err = ask(line, "cmd=get_result", "cmd=get kvsname=%s key=%s\n",
			  kvs, ZCOLL_PMI_KEY);
	if (!err && rank &&
	    !take_field(line, " value=", id->text, sizeof(id->text)))
		err = bad_answer(line);
	if (!err)
		store_release(&stream.owner, getpid());
	return err;
}

/* A destructor comes after an MPI_Finalize() that was left to atexit(). */
static void __attribute__((destructor)) finalize(void)
{
	char line[LINE_SIZE];

	if (load_acquire(&stream.owner) != getpid() ||
	    inode_of(stream.fd) != stream.inode ||
	    zcoll_mpi_flag("PMPI_Initialized"))
		return;
	snprintf(line, sizeof(line), "cmd=finalize\n");
	transact(line, awake_ns() + FINALIZE_TIMEOUT_NS);
}

const struct zcoll_pmi_ops zcoll_pmi_client = { "PMI", NULL, broadcast };
