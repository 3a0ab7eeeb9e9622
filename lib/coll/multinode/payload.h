/* SPDX-License-Identifier: MIT */
/*
 * The data of a small call, as a node's leader holds it during the exchange of
 * exchange.h. A message carries only what its receiver, or a node that hears from
 * the receiver later, will need. Both ends work that out from the hop alone.
 */
#ifndef ZCOLL_COLL_MULTINODE_PAYLOAD_H
#define ZCOLL_COLL_MULTINODE_PAYLOAD_H

#include "core/comm.h"
#include "reduce/partial.h"

/* The most that all ranks' inputs add up to, if they travel unreduced. */
#define ZCOLL_PAYLOAD_BYTES (64 * KIB)

/* The nodes below the greatest power of two are the base; the rest are extra. */
enum {
	ZCOLL_BASE,
	ZCOLL_EXTRA,
	ZCOLL_NR_PARTS
};

/**
 * struct zcoll_hop - a message between the leaders of two nodes
 * @bit: the one bit in which @from and @to differ
 */
struct zcoll_hop {
	int from, to, bit;
};

/**
 * struct zcoll_payload
 * @base: the number of base nodes
 * @input_bytes: the length of a giver's input
 * @result: where the data for our node's ranks ends up. If the call copies, this
 *          holds every giver's input, in topology order.
 * @sums: if the call reduces, the subtrees so far of base nodes and of extra
 *        nodes; NULL data if there is none
 * @spare: for each of @sums, two buffers that it uses in turn
 */
struct zcoll_payload {
	const struct zcoll_topology *topology;
	const struct zcoll_call *call;
	struct zcoll_arithmetic arithmetic;
	int base;
	size_t input_bytes;
	char *result;
	struct zcoll_term sums[ZCOLL_NR_PARTS];
	char *spare[ZCOLL_NR_PARTS][2];
};

/* The longest input that travels, if it is reduced on its way or has one giver. */
static inline size_t zcoll_payload_limit(const struct zcoll_comm *comm)
{
	return max_size(ZCOLL_PAYLOAD_BYTES / comm->size, ZCOLL_SMALL_BYTES);
}

static inline size_t zcoll_payload_input_bytes(const struct zcoll_comm *comm,
					       const struct zcoll_call *call)
{
	return call->block * (call->shape & ZCOLL_IN_BLOCKS ? comm->size : 1);
}

/* The room that &zcoll_payload.result needs. */
static inline size_t zcoll_payload_result_bytes(const struct zcoll_comm *comm,
						const struct zcoll_call *call)
{
	size_t input = zcoll_payload_input_bytes(comm, call);

	return call->shape & (ZCOLL_REDUCES | ZCOLL_ROOT_GIVES) ?
		       input :
		       input * comm->size;
}

/* The most data in a message, and the scratch that a leader needs, for any call. */
size_t zcoll_payload_max_message(const struct zcoll_comm *comm);
size_t zcoll_payload_max_scratch(const struct zcoll_comm *comm);

void zcoll_payload_init(struct zcoll_payload *payload,
			const struct zcoll_comm *comm,
			const struct zcoll_call *call, char *scratch,
			char *result);

/* Scratch with room for a node's partial result, until the first hop. */
static inline char *zcoll_payload_room(const struct zcoll_payload *payload)
{
	return payload->spare[ZCOLL_BASE][0];
}

/*
 * Starts a reduction with the @sum of @node, which is raw only if that has one
 * rank. Its data must last until the exchange is over.
 */
void zcoll_payload_set_sum(struct zcoll_payload *payload, int node,
			   struct zcoll_term sum);

/* Appends the data of @hop to @buf, in at most ZCOLL_NR_PARTS of @iovs. */
void zcoll_payload_send(const struct zcoll_payload *payload,
			struct zcoll_hop hop, struct zcoll_buf *buf,
			struct zcoll_iov *iovs, union zcoll_scale *scales);

/* Takes in the data of @hop. Returns false if that has the wrong length. */
bool zcoll_payload_receive(struct zcoll_payload *payload, struct zcoll_hop hop,
			   const char *data, size_t len,
			   const union zcoll_scale *scales);

/* Writes our output, given the &zcoll_payload.result of our leader. */
void zcoll_payload_unpack(const struct zcoll_comm *comm,
			  const struct zcoll_call *call, const char *result);

#endif /* ZCOLL_COLL_MULTINODE_PAYLOAD_H */
