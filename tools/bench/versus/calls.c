// SPDX-License-Identifier: MIT
/* Each operation as a call of the host MPI, of the adapter and of the library. */
#include <dlfcn.h>

#include "calls.h"

/* The adapter defines PMPI_Wait too, and must cost the peer nothing. */
static void host_wait(MPI_Request *request, MPI_Status *status)
{
	static typeof(PMPI_Wait) *wait;
	Dl_info host;

	if (!wait && dladdr(dlsym(RTLD_DEFAULT, "PMPI_Iallreduce"), &host))
		wait = dlsym(dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD),
			     "PMPI_Wait");
	if (!wait)
		die("MPI", "cannot find its PMPI_Wait");
	wait(request, status);
}

static void host_round_trip(const struct side *side)
{
	const struct workload *w = side->workload;
	int partner = partner_of(w);

	if (partner < 0)
		return;
	if (w->rank < partner)
		PMPI_Send(side->in, w->count, MPI_FLOAT, partner, 0, side->mpi);
	PMPI_Recv(side->out, w->count, MPI_FLOAT, partner, 0, side->mpi,
		  MPI_STATUS_IGNORE);
	if (w->rank > partner)
		PMPI_Send(side->in, w->count, MPI_FLOAT, partner, 0, side->mpi);
}

static void library_round_trip(const struct side *side)
{
	const struct workload *w = side->workload;
	int partner = partner_of(w);

	if (partner < 0)
		return;
	if (w->rank < partner)
		check(zcoll_send(side->comm, side->in, w->count, ZCOLL_F32,
				 partner, 0, NULL));
	check(zcoll_recv(side->comm, side->out, w->count, ZCOLL_F32, partner, 0,
			 NULL, NULL));
	if (w->rank > partner)
		check(zcoll_send(side->comm, side->in, w->count, ZCOLL_F32,
				 partner, 0, NULL));
}

void call_library(struct side *side, enum operation operation)
{
	float *in = side->in, *out = result_of(side);
	struct zcoll_comm *comm = side->comm;
	struct zcoll_request *request;
	int n = side->workload->count;

	switch (operation) {
	case ALLREDUCE:
		check(zcoll_allreduce(comm, in, out, n, ZCOLL_F32, ZCOLL_SUM,
				      NULL));
		break;
	case BROADCAST:
		check(zcoll_broadcast(comm, out, out, n, ZCOLL_F32, 0, NULL));
		break;
	case ALLGATHER:
		check(zcoll_allgather(comm, in, out, n, ZCOLL_F32, NULL));
		break;
	case REDUCE_SCATTER:
		check(zcoll_reduce_scatter(comm, in, out, n, ZCOLL_F32,
					   ZCOLL_SUM, NULL));
		break;
	case ALLTOALL:
		check(zcoll_alltoall(comm, in, out, n, ZCOLL_F32, NULL));
		break;
	case REDUCE:
		check(zcoll_reduce(comm, in, out, n, ZCOLL_F32, ZCOLL_SUM, 0,
				   NULL));
		break;
	case GATHER:
		check(zcoll_gather(comm, in, out, n, ZCOLL_F32, 0, NULL));
		break;
	case SCATTER:
		check(zcoll_scatter(comm, in, out, n, ZCOLL_F32, 0, NULL));
		break;
	case BARRIER:
		check(zcoll_barrier(comm, NULL));
		break;
	case IALLREDUCE:
		check(zcoll_allreduce(comm, in, out, n, ZCOLL_F32, ZCOLL_SUM,
				      ZCOLL_OPTS(.request = &request)));
		check(zcoll_wait(request, ZCOLL_FOREVER) ?:
			      zcoll_request_free(request));
		break;
	default:
		library_round_trip(side);
	}
}

/* MPI's default error handler ends the job. */
#define DEFINE_CALL(name, prefix, wait, round_trip)                         \
	void name(struct side *side, enum operation operation)              \
	{                                                                   \
		float *in = side->in, *out = result_of(side);               \
		int n = side->workload->count;                              \
		MPI_Datatype f32 = MPI_FLOAT;                               \
		MPI_Comm comm = side->mpi;                                  \
		MPI_Request request;                                        \
                                                                            \
		switch (operation) {                                        \
		case ALLREDUCE:                                             \
			prefix##_Allreduce(in, out, n, f32, MPI_SUM, comm); \
			break;                                              \
		case BROADCAST:                                             \
			prefix##_Bcast(out, n, f32, 0, comm);               \
			break;                                              \
		case ALLGATHER:                                             \
			prefix##_Allgather(in, n, f32, out, n, f32, comm);  \
			break;                                              \
		case REDUCE_SCATTER:                                        \
			prefix##_Reduce_scatter_block(in, out, n, f32,      \
						      MPI_SUM, comm);       \
			break;                                              \
		case ALLTOALL:                                              \
			prefix##_Alltoall(in, n, f32, out, n, f32, comm);   \
			break;                                              \
		case REDUCE:                                                \
			prefix##_Reduce(in, out, n, f32, MPI_SUM, 0, comm); \
			break;                                              \
		case GATHER:                                                \
			prefix##_Gather(in, n, f32, out, n, f32, 0, comm);  \
			break;                                              \
		case SCATTER:                                               \
			prefix##_Scatter(in, n, f32, out, n, f32, 0, comm); \
			break;                                              \
		case BARRIER:                                               \
			prefix##_Barrier(comm);                             \
			break;                                              \
		case IALLREDUCE:                                            \
			prefix##_Iallreduce(in, out, n, f32, MPI_SUM, comm, \
					    &request);                      \
			wait(&request, MPI_STATUS_IGNORE);                  \
			break;                                              \
		default:                                                    \
			round_trip(side);                                   \
		}                                                           \
	}

DEFINE_CALL(call_adapter, MPI, MPI_Wait, library_round_trip)
DEFINE_CALL(call_host, PMPI, host_wait, host_round_trip)
