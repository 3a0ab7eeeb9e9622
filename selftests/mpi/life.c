// SPDX-License-Identifier: MIT
/* Communicators coming and going, threads and sessions. */
#include <pthread.h>

#include "forms.h"

#define NR_THREADS 3

static void check_order(MPI_Comm comm)
{
	int mine, all[MAX_RANKS];

	MPI_Comm_rank(comm, &mine);
	MPI_Allgather(&mine, 1, MPI_INT, all, 1, MPI_INT, comm);
	for (int i = 0; i < size; i++)
		CHECK(all[i] == i);
	expect("allgather");
}

static void check_intercomm(void)
{
	MPI_Comm half, inter;
	int one = 1, sum;

	MPI_Comm_split(WORLD, !rank, 0, &half);
	check_sum(half, rank && size > 2 ? "allreduce" : "allreduce.alone");
	MPI_Intercomm_create(half, 0, WORLD, !rank, 0, &inter);
	MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, inter);
	CHECK(sum == (rank ? 1 : size - 1));
	expect("allreduce.intercomm");
	MPI_Comm_free(&inter);
	MPI_Comm_free(&half);
}

/* TEST_COMMUNICATORS says how many are alive at once. */
void case_communicators(void)
{
	static MPI_Comm many[4000];
	int nr = strtol(getenv("TEST_COMMUNICATORS") ?: "2", NULL, 10);
	MPI_Comm comm;

	/* The host reuses the handle, for the ranks in another order. */
	for (int i = 0; i < 4; i++) {
		MPI_Comm_split(WORLD, 0, i % 2 ? rank : -rank, &comm);
		check_order(comm);
		(i < 2 ? PMPI_Comm_free : MPI_Comm_free)(&comm);
	}
	for (int i = 0; i < nr; i++) {
		MPI_Comm_dup(WORLD, &many[i]);
		check_order(many[i]);
	}
	for (int i = 0; i < nr; i++) {
		check_sum(many[i], "allreduce");
		MPI_Comm_free(&many[i]);
	}
	check_intercomm();
}

static int sum_on_delete(MPI_Comm comm, int keyval, void *key, void *extra)
{
	(void)keyval, (void)extra;
	check_sum(comm == MPI_COMM_SELF ? WORLD : comm, key);
	return MPI_SUCCESS;
}

void case_callbacks(void)
{
	MPI_Comm comm;
	int keyval;

	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_on_delete, &keyval,
			       NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, keyval, "allreduce");
	for (int i = 0; i < 2; i++) {
		MPI_Comm_split(WORLD, 0, i ? rank : -rank, &comm);
		MPI_Comm_set_attr(comm, keyval, "allreduce.argument");
		check_order(comm);
		MPI_Comm_free(&comm);
	}
	MPI_Comm_free_keyval(&keyval);
}

static void *work(void *arg)
{
	MPI_Comm *comm = arg;
	long salt = (long)(uintptr_t)comm;

	MPI_Bcast(&salt, 1, MPI_LONG, 0, *comm);
	expect("bcast");
	for (long i = 0; i < 30; i++) {
		long sum = salt + i;
		MPI_Request request;

		CHECK(!ISSUE(i % NR_MODES, &request, Allreduce, allreduce,
			     MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, *comm));
		complete(i % NR_MODES, &request, "allreduce", "");
		CHECK(sum == (salt + i) * size);
		if (i % NR_MODES == PERSISTENT)
			MPI_Request_free(&request);
	}
	MPI_Comm_free(comm);
	return NULL;
}

void case_threads(void)
{
	pthread_t threads[NR_THREADS];
	MPI_Comm comms[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++)
		MPI_Comm_dup(WORLD, &comms[i]);
	for (int i = 0; i < NR_THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, work, &comms[i]));
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* Two at once, with no MPI_Init. One ends while the other is in use. */
void case_sessions(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
	MPI_Session sessions[2];
	MPI_Comm comms[2];
	MPI_Group group;

	for (int i = 0; i < 2; i++) {
		MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
				 &sessions[i]);
		MPI_Group_from_session_pset(sessions[i], "mpi://WORLD", &group);
		MPI_Comm_create_from_group(group, i ? "b" : "a", MPI_INFO_NULL,
					   MPI_ERRORS_ARE_FATAL, &comms[i]);
		MPI_Group_free(&group);
		MPI_Comm_rank(comms[i], &rank);
		MPI_Comm_size(comms[i], &size);
		if (!i)
			check_late_root(comms[i], 1);
		check_sum(comms[i], "allreduce");
	}
	for (int i = 0; i < 2; i++) {
		MPI_Request request;
		int one = 1;

		check_order(comms[i]);
		MPI_Iallreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM,
			       comms[i], &request);
		CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && one == size);
		expect("iallreduce");
		MPI_Comm_free(&comms[i]);
		MPI_Session_finalize(&sessions[i]);
	}
#endif
}
