// SPDX-License-Identifier: MIT
/* A rank that takes the steps named on its command line, and checks each. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <zcoll/zcoll.h>

#define COUNT 50000

static int slow_to_hang_up;
static uint32_t pause_before_hang_up_ms;

/* PMIx ends its connection so, when the launcher has answered PMIx_Finalize(). */
int shutdown(int sock, int how)
{
	struct tcp_info info = { 0 };

	if (!pause_before_hang_up_ms &&
	    !getsockopt(sock, IPPROTO_TCP, TCP_INFO, &info,
			&(socklen_t){ sizeof(info) }) &&
	    info.tcpi_state == TCP_ESTABLISHED)
		pause_before_hang_up_ms = info.tcpi_last_data_recv + 1;
	if (slow_to_hang_up)
		usleep(500000);
	return (int)syscall(SYS_shutdown, sock, how);
}

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "%s failed: %s\n", what, zcoll_last_error());
	exit(1);
}

/* TEST_SALT differs between jobs, so a mixed group gets a wrong sum. */
static void sum(void)
{
	static int64_t values[COUNT];
	int64_t salt = strtol(getenv("TEST_SALT") ?: "0", NULL, 10);
	struct zcoll_stats stats = { .size = sizeof(stats) };
	struct zcoll_comm *comm;
	int rank, size;

	require(!zcoll_init(&comm, NULL), "init");
	rank = zcoll_rank(comm);
	size = zcoll_size(comm);
	for (int i = 0; i < COUNT; i++)
		values[i] = salt + (int64_t)i * (rank + 1);
	require(!zcoll_allreduce(comm, values, values, COUNT, ZCOLL_I64,
				 ZCOLL_SUM, NULL),
		"allreduce");
	for (int64_t i = 0; i < COUNT; i++)
		require(values[i] == size * salt + i * size * (size + 1) / 2,
			"the sum");
	require(!zcoll_get_stats(comm, &stats), "get_stats");
	printf("sum %d %d %" PRIu64 "\n", rank, size,
	       stats.bytes[ZCOLL_PATH_TCP]);
	fflush(stdout);
	require(!zcoll_destroy(comm), "destroy");
}

static void be_refused(int err, unsigned int timeout_ms)
{
	struct zcoll_comm *comm;

	require(zcoll_init(&comm, ZCOLL_INIT_OPTS(.timeout_ms = timeout_ms)) ==
			err,
		"the refusal");
}

static void have_child(const char *program)
{
	pid_t child = fork();
	int status = -1;

	if (!child && program)
		execl(program, program, "busy", NULL);
	if (!child) {
		be_refused(-EBUSY, 0);
		exit(0);
	}
	waitpid(child, &status, 0);
	require(!status, "the child");
}

static int take_mpi_step(const char *step)
{
#ifdef WITH_MPI
	int one = 1, total = 0, size = 0;

	if (!strcmp(step, "mpi-init"))
		return !MPI_Init(NULL, NULL);
	if (!strcmp(step, "mpi-finalize"))
		return !MPI_Finalize();
	if (!strcmp(step, "mpi-sum"))
		return !MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM,
				      MPI_COMM_WORLD) &&
		       !MPI_Comm_size(MPI_COMM_WORLD, &size) && total == size &&
		       size > 1;
#endif
	return !*step;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "sum"))
			sum();
		else if (!strcmp(argv[i], "fork"))
			have_child(NULL);
		else if (!strcmp(argv[i], "exec"))
			have_child(argv[0]);
		else if (!strcmp(argv[i], "busy"))
			be_refused(-EBUSY, 0);
		else if (!strcmp(argv[i], "time-out"))
			be_refused(-ETIMEDOUT, 200);
		else if (!strncmp(argv[i], "slow=", 5))
			slow_to_hang_up =
				!strcmp(argv[i] + 5, getenv("PMIX_RANK") ?: "");
		else if (!strcmp(argv[i], "lingered"))
			require(pause_before_hang_up_ms > 200, "lingering");
		else if (!strncmp(argv[i], "touch=", 6))
			require(!symlink("done", argv[i] + 6), "symlink");
		else
			require(take_mpi_step(argv[i]), argv[i]);
	}
	return 0;
}
