// SPDX-License-Identifier: MIT
/*
 * The leaders' exchange of a small call, played through in one process for more
 * nodes than a test can start: the order of a reduction, and the bytes sent.
 */
#include "coll/multinode/payload.h"

#undef KIB
#undef MIB
#include "../../harness/buffer.h"
#include "../../harness/selftest.h"

#define MAX_NODES 45
#define MAX_RANKS (3 * MAX_NODES)
#define SCRATCH_WORDS (16 * (MAX_RANKS + 8))

/* The blocks are one element long. Node n has 1 + n % 3 ranks. */
struct play {
	struct zcoll_multinode multinode;
	struct zcoll_node node;
	struct zcoll_comm comm;
	struct zcoll_call call;
	struct zcoll_payload payloads[MAX_NODES];
	uint64_t sums[MAX_NODES][MAX_RANKS];
	uint64_t results[MAX_NODES][MAX_RANKS];
	uint64_t scratch[MAX_NODES][SCRATCH_WORDS];
	size_t sent;
};

struct message {
	struct zcoll_hop hop;
	size_t len;
	uint64_t data[2 * MAX_RANKS];
};

static struct play play;
static const struct zcoll_topology *const topology = &play.multinode.topology;

/* Neither commutative nor associative, so only the right tree gives it. */
static void combine(void *out, const void *left, const void *right,
		    size_t count, enum zcoll_type type, void *arg)
{
	for (size_t i = 0; i < count; i++)
		((uint64_t *)out)[i] = mix64(((const uint64_t *)left)[i]) ^
				       ((const uint64_t *)right)[i];
}

/* What node @node brings for block @block. */
static uint64_t value(int node, int block)
{
	return mix64(node * MAX_RANKS + block);
}

static uint64_t reduced(int block)
{
	uint64_t terms[MAX_NODES] = { 0 };

	for (int node = 0; node < topology->nr_nodes; node++)
		terms[node] = value(node, block);
	for (int step = 1; step < topology->nr_nodes; step *= 2)
		for (int i = 0; i + step < topology->nr_nodes; i += 2 * step)
			combine(&terms[i], &terms[i], &terms[i + step], 1,
				ZCOLL_U64, NULL);
	return terms[0];
}

static void set_up(int nr_nodes)
{
	int labels[MAX_RANKS], size = 0;

	for (int node = 0; node < nr_nodes; node++)
		for (int i = 0; i <= node % 3; i++)
			labels[size++] = node;
	CHECK_OK(
		zcoll_topology_init(&play.multinode.topology, size, labels, 1));
	play.node.kernels = zcoll_kernels_find(NULL);
	play.comm = (struct zcoll_comm){ .node = &play.node,
					 .size = size,
					 .multinode = &play.multinode };
}

static void begin(int node)
{
	struct zcoll_payload *payload = &play.payloads[node];
	int first = topology->first[node], end = topology->first[node + 1];
	const struct zcoll_call *call = &play.call;
	uint64_t *result = play.results[node];

	memset(result, 0, sizeof(play.results[node]));
	zcoll_payload_init(payload, &play.comm, call,
			   (char *)play.scratch[node], (char *)result);
	for (int rank = 0; rank < topology->size; rank++)
		play.sums[node][rank] = value(node, rank);
	if (call->shape & ZCOLL_REDUCES)
		zcoll_payload_set_sum(
			payload, node,
			(struct zcoll_term){ .data = play.sums[node],
					     .partial = end - first > 1 });
	for (int rank = first; !call->combine && rank < end; rank++)
		if (zcoll_gives(call, rank))
			result[call->shape & ZCOLL_ROOT_GIVES ? 0 : rank] =
				value(0, rank);
}

static void send_to(struct message *message, int from, int bit)
{
	union zcoll_scale scales[ZCOLL_NR_PARTS];
	struct zcoll_iov iovs[ZCOLL_NR_PARTS];
	struct zcoll_buf buf = { 0 };

	message->hop = (struct zcoll_hop){ from, from ^ bit, bit };
	zcoll_payload_send(&play.payloads[from], message->hop, &buf, iovs,
			   scales);
	CHECK_LE(buf.len, sizeof(message->data));
	zcoll_buf_read(&buf, 0, message->data, buf.len);
	message->len = buf.len;
	play.sent += buf.len / sizeof(uint64_t);
}

/* The nodes from @first to before @end all send, and then their peers receive. */
static void hop(int first, int end, int bit)
{
	static const union zcoll_scale scales[ZCOLL_NR_PARTS];
	static struct message messages[MAX_NODES];

	for (int node = first; node < end; node++)
		send_to(&messages[node], node, bit);
	for (struct message *m = messages + first; m < messages + end; m++)
		CHECK(zcoll_payload_receive(&play.payloads[m->hop.to], m->hop,
					    (char *)m->data, m->len, scales));
}

static void check_output(int rank)
{
	const struct zcoll_call *call = &play.call;
	int node = topology->node[rank];
	uint64_t out[MAX_RANKS];

	play.comm.rank = rank;
	play.node.rank = rank - topology->first[node];
	play.call.out = zcoll_flat(out, sizeof(out));
	zcoll_payload_unpack(&play.comm, call, (char *)play.results[node]);
	if (call->shape & ZCOLL_REDUCES)
		CHECK(*out ==
		      reduced(call->shape & ZCOLL_IN_BLOCKS ? rank : 0));
	else if (call->shape & ZCOLL_ROOT_GIVES)
		CHECK(*out == value(0, call->signature.root));
	for (int i = 0; (call->shape & ZCOLL_OUT_BLOCKS) && i < play.comm.size;
	     i++)
		CHECK(out[i] == value(0, i));
}

/* Returns the elements that all leaders have sent. */
static size_t run(enum zcoll_opcode opcode, int root)
{
	unsigned int shape = zcoll_operations[opcode].shape;
	int nr = topology->nr_nodes, base;

	check_context("%s on %d nodes, root %d", zcoll_operations[opcode].name,
		      nr, root);
	play.sent = 0;
	play.call = (struct zcoll_call){
		.signature = { .root = root, .type = ZCOLL_U64 },
		.shape = shape,
		.block = sizeof(uint64_t),
		.combine = shape & ZCOLL_REDUCES ? combine : NULL,
	};
	for (int node = 0; node < nr; node++)
		begin(node);
	base = play.payloads[0].base;
	hop(base, nr, base);
	for (int bit = 1; bit < base; bit *= 2)
		hop(0, base, bit);
	hop(0, nr - base, base);
	for (int rank = 0; rank < topology->size; rank++)
		if (zcoll_takes(&play.call, rank))
			check_output(rank);
	return play.sent;
}

TEST(any_number_of_nodes)
{
	for (int nr = 2; nr <= MAX_NODES; nr++) {
		size_t hops = 32 - __builtin_clz(nr), size;

		set_up(nr);
		size = topology->size;
		/* A message has at most two sums. */
		CHECK_LE(run(ZCOLL_OP_ALLREDUCE, 0), 2 * nr * hops);
		CHECK_LE(run(ZCOLL_OP_REDUCE_SCATTER, 0), 2 * nr * size);
		CHECK_EQ(run(ZCOLL_OP_ALLGATHER, 0), (nr - 1) * size);
		for (int root = 0; root < topology->size; root++) {
			CHECK_EQ(run(ZCOLL_OP_BROADCAST, root), nr - 1);
			CHECK_LE(run(ZCOLL_OP_REDUCE, root), 2 * nr);
			CHECK_LE(run(ZCOLL_OP_GATHER, root), (hops + 1) * size);
		}
		zcoll_topology_free(&play.multinode.topology);
	}
}

TEST(a_message_of_the_wrong_length_is_refused)
{
	const union zcoll_scale scales[ZCOLL_NR_PARTS] = { 0 };
	const struct zcoll_hop from_one = { 1, 0, 1 };
	const uint64_t data[4] = { 0 };

	set_up(2);
	for (int i = 0; i < 4; i++) {
		run(i / 2 ? ZCOLL_OP_ALLGATHER : ZCOLL_OP_ALLREDUCE, 0);
		begin(0);
		EXPECT_FALSE(zcoll_payload_receive(
			play.payloads, from_one, (const char *)data,
			i % 2 ? sizeof(data) : 1, scales));
	}
	zcoll_topology_free(&play.multinode.topology);
}

TEST_HARNESS_MAIN
