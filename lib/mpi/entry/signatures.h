/* SPDX-License-Identifier: MIT */
/*
 * The parameters of the collectives, up to the communicator. Each macro gives P(kind,
 * name, field) for each, where the field is that of struct args. A language binding says
 * how each kind is passed.
 */
#ifndef ZCOLL_MPI_ENTRY_SIGNATURES_H
#define ZCOLL_MPI_ENTRY_SIGNATURES_H

/* clang-format off */
#define ONE(P, side) \
	P(BUFFER, side##_buffer, side.buffer) \
	P(COUNT, side##_count, side.count) \
	P(TYPE, side##_type, side.type)

#define ARRAYS(P, side) \
	P(BUFFER, side##_buffer, side.buffer) \
	P(ARRAY, side##_counts, side.counts) \
	P(ARRAY, side##_displacements, side.displacements)

#define MANY(P, side) ARRAYS(P, side) P(TYPE, side##_type, side.type)
#define TYPED(P, side) ARRAYS(P, side) P(ARRAY, side##_types, side.types)
#define ROOT(P) P(RANK, root, root)

#define SIGNATURE_BARRIER(P)
#define SIGNATURE_BCAST(P) ONE(P, recv) ROOT(P)
#define SIGNATURE_EVEN(P) ONE(P, send) ONE(P, recv)
#define SIGNATURE_EVEN_ROOTED(P) SIGNATURE_EVEN(P) ROOT(P)
#define SIGNATURE_ALLGATHERV(P) ONE(P, send) MANY(P, recv)
#define SIGNATURE_GATHERV(P) SIGNATURE_ALLGATHERV(P) ROOT(P)
#define SIGNATURE_SCATTERV(P) MANY(P, send) ONE(P, recv) ROOT(P)
#define SIGNATURE_ALLTOALLV(P) MANY(P, send) MANY(P, recv)
#define SIGNATURE_ALLTOALLW(P) TYPED(P, send) TYPED(P, recv)
#define SIGNATURE_REDUCTION(P) \
	P(BUFFER, send_buffer, send.buffer) ONE(P, recv) P(OP, op, op)
#define SIGNATURE_REDUCE(P) SIGNATURE_REDUCTION(P) ROOT(P)
#define SIGNATURE_REDUCE_SCATTER(P) \
	P(BUFFER, send_buffer, send.buffer) \
	P(BUFFER, recv_buffer, recv.buffer) \
	P(ARRAY, recv_counts, recv.counts) \
	P(TYPE, recv_type, recv.type) \
	P(OP, op, op)

#define ARGUMENT(kind, name, field) name,
/* clang-format on */

#endif /* ZCOLL_MPI_ENTRY_SIGNATURES_H */
