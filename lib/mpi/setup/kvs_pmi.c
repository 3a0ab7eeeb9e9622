// SPDX-License-Identifier: MIT
/*
 * Hydra's store, by PMI-1 on PMI_FD: a line each way in turn. The host uses the same
 * stream, but not while we are around its MPI_Init.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "mpi/setup/kvs.h"
#include "mpi/report/notice.h"

#define LINE_SIZE 1024

static int fd;
static char name[257];
static bool put;

/* Replaces the request by the answer, and takes no byte that is meant for the host. */
static bool ask(char line[LINE_SIZE])
{
	ssize_t len = (ssize_t)strlen(line);

	if (send(fd, line, len, MSG_NOSIGNAL) != len)
		return false;
	for (len = 0; len < LINE_SIZE - 1;) {
		ssize_t got = recv(fd, &line[len], 1, 0);

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return false;
		if (line[len++] == '\n')
			break;
	}
	line[len] = '\0';
	return !strstr(line, " rc=") || strstr(line, " rc=0");
}

#define ASK(line, ...) (snprintf(line, LINE_SIZE, __VA_ARGS__), ask(line))

static void announce(void)
{
	int rank = setting_number("PMI_RANK");
	char line[LINE_SIZE];
	const char *field;

	fd = setting_number("PMI_FD");
	/* Other launchers set PMI_FD too, and may have to speak PMI-2 on it. */
	if (fd < 0 || rank < 0 || !*setting("MPI_LOCALNRANKS") ||
	    !ASK(line, "cmd=init pmi_version=1 pmi_subversion=1\n") ||
	    !ASK(line, "cmd=get_my_kvsname\n"))
		return;
	field = strstr(line, " kvsname=");
	put = field && sscanf(field, " kvsname=%256s", name) == 1 &&
	      ASK(line, "cmd=put kvsname=%s key=" KVS_KEY ".%d value=1\n", name,
		  rank);
}

static bool announced(void)
{
	return put;
}

static bool has(int rank)
{
	char line[LINE_SIZE];

	return ASK(line, "cmd=get kvsname=%s key=" KVS_KEY ".%d\n", name, rank);
}

const struct kvs kvs_pmi = { announce, announced, has };
