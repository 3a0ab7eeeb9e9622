// SPDX-License-Identifier: MIT
/*
 * What the messages of a small call carry; see payload.h.
 *
 * The base nodes are the left side of the nodes' reduction tree, and the extra
 * nodes are its right side. A leader keeps a sum of each, and joins the two last,
 * which gives the bits of that tree for any number of nodes.
 *
 * After the hop of some bit, a leader holds data only for the nodes whose numbers
 * equal its own up to that bit. So that this is one range in a reduce_scatter, the
 * blocks are sorted by their nodes' numbers with the bits reversed.
 */
#include "coll/multinode/payload.h"
#include "plan/problem.h"

/* The nodes from @first to before @end. */
struct nodes {
	int first, end;
};

/* A partial result is at most this many times as long as an input. */
#define MAX_WIDENING sizeof(float)

static size_t max_sum(const struct zcoll_comm *comm)
{
	return round_up(MAX_WIDENING * zcoll_payload_limit(comm), CACHE_LINE);
}

size_t zcoll_payload_max_message(const struct zcoll_comm *comm)
{
	return max_size(ZCOLL_NR_PARTS * max_sum(comm), ZCOLL_PAYLOAD_BYTES);
}

size_t zcoll_payload_max_scratch(const struct zcoll_comm *comm)
{
	return max_sum(comm) * 2 * ZCOLL_NR_PARTS;
}

void zcoll_payload_init(struct zcoll_payload *payload,
			const struct zcoll_comm *comm,
			const struct zcoll_call *call, char *scratch,
			char *result)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;
	size_t input_bytes = zcoll_payload_input_bytes(comm, call);
	size_t room = round_up(MAX_WIDENING * input_bytes, CACHE_LINE);

	*payload = (struct zcoll_payload){
		.topology = topology,
		.call = call,
		.base = 1 << floor_log2(topology->nr_nodes),
		.input_bytes = input_bytes,
		.result = result,
	};
	if (!(call->shape & ZCOLL_REDUCES))
		return;
	payload->arithmetic =
		zcoll_call_arithmetic(call, comm->node->kernels, comm->size);
	for (int part = 0; part < ZCOLL_NR_PARTS; part++)
		for (int i = 0; i < 2; i++, scratch += room)
			payload->spare[part][i] = scratch;
}

static bool is_from_extra(const struct zcoll_payload *payload,
			  struct zcoll_hop hop)
{
	return hop.from >= payload->base;
}

static bool is_to_extra(const struct zcoll_payload *payload,
			struct zcoll_hop hop)
{
	return hop.to >= payload->base;
}

/* The nodes of @part whose data the sender has, and the receiver lacks. */
static struct nodes sources_of(const struct zcoll_payload *payload,
			       struct zcoll_hop hop, int part)
{
	int nr = payload->topology->nr_nodes;
	int first = (hop.from & -hop.bit) + part * payload->base;

	if (is_from_extra(payload, hop))
		return (struct nodes){ hop.from, hop.from + part };
	if (is_to_extra(payload, hop))
		return part ? (struct nodes){ hop.to + 1, nr } :
			      (struct nodes){ 0, hop.to };
	return (struct nodes){ (int)min_size(first, nr),
			       (int)min_size(first + hop.bit, nr) };
}

/* After @hop, its receiver serves the nodes that equal it in these bits. */
static int mask_after(const struct zcoll_payload *payload, struct zcoll_hop hop)
{
	return is_from_extra(payload, hop) ? 0 : 2 * hop.bit - 1;
}

/* Whether any node that equals @node in the bits of @mask takes a result. */
static bool has_takers(const struct zcoll_payload *payload, int node, int mask)
{
	const struct zcoll_call *call = payload->call;

	return !(call->shape & ZCOLL_ROOT_TAKES) ||
	       !((payload->topology->node[call->signature.root] ^ node) & mask);
}

/* The elements of a reduction that those nodes take. */
static size_t count_for(const struct zcoll_payload *payload, int node, int mask)
{
	const struct zcoll_call *call = payload->call;
	size_t count = call->block >> zcoll_type_shift(call->signature.type);
	size_t ranks = 0;

	if (!(call->shape & ZCOLL_IN_BLOCKS))
		return has_takers(payload, node, mask) ? count : 0;
	for (node &= mask; node < payload->topology->nr_nodes; node += mask + 1)
		ranks += node_size(payload->topology, node);
	return ranks * count;
}

/* Where those for the receiver of @hop start, among what both ends held before. */
static size_t start_for(const struct zcoll_payload *payload,
			struct zcoll_hop hop)
{
	if (!(payload->call->shape & ZCOLL_IN_BLOCKS) || !(hop.to & hop.bit))
		return 0;
	return count_for(payload, hop.from, mask_after(payload, hop));
}

static size_t bytes_of(const struct zcoll_payload *payload, bool partial,
		       size_t count)
{
	return count << zcoll_term_shift(&payload->arithmetic, partial);
}

/* The buffer that the next value of a sum may go to. */
static char *next_spare(const struct zcoll_payload *payload, int part)
{
	char *const *spare = payload->spare[part];
	uintptr_t offset =
		(uintptr_t)payload->sums[part].data - (uintptr_t)spare[0];

	return spare[offset < (size_t)(spare[1] - spare[0])];
}

static int reverse_bits(int number, int limit)
{
	int reversed = 0;

	for (int bit = 1; bit < limit; bit *= 2)
		reversed = 2 * reversed + !!(number & bit);
	return reversed;
}

static void sort_blocks(struct zcoll_payload *payload, int part)
{
	const struct zcoll_topology *topology = payload->topology;
	struct zcoll_term *sum = &payload->sums[part];
	size_t block = bytes_of(
		payload, sum->partial,
		payload->call->block >>
			zcoll_type_shift(payload->call->signature.type));
	char *to = next_spare(payload, part);
	const char *from = sum->data;

	sum->data = to;
	for (int i = 0; i < 2 * payload->base; i++) {
		int node = reverse_bits(i, 2 * payload->base);

		if (node >= topology->nr_nodes)
			continue;
		for (int at = topology->first[node];
		     at < topology->first[node + 1]; at++, to += block)
			memcpy(to, from + topology->order[at] * block, block);
	}
}

void zcoll_payload_set_sum(struct zcoll_payload *payload, int node,
			   struct zcoll_term sum)
{
	int part = node >= payload->base;

	payload->sums[part] = sum;
	if (payload->call->shape & ZCOLL_IN_BLOCKS)
		sort_blocks(payload, part);
}

/* Where the inputs of @node start, in the result of a call that copies. */
static size_t offset_of(const struct zcoll_payload *payload, int node)
{
	const struct zcoll_topology *topology = payload->topology;
	const struct zcoll_call *call = payload->call;

	if (call->shape & ZCOLL_ROOT_GIVES)
		return node > topology->node[call->signature.root] ?
			       payload->input_bytes :
			       0;
	return topology->first[node] * payload->input_bytes;
}

/* The range of the result that @hop copies for @part. */
static struct zcoll_buf copied_by(const struct zcoll_payload *payload,
				  struct zcoll_hop hop, int part)
{
	struct nodes nodes = sources_of(payload, hop, part);
	size_t start = offset_of(payload, nodes.first);

	if (payload->call->shape & ZCOLL_REDUCES)
		return zcoll_flat(
			payload->result,
			part ? 0 :
			       bytes_of(payload, false,
					count_for(payload, hop.to,
						  mask_after(payload, hop))));
	if (!has_takers(payload, hop.to, mask_after(payload, hop)))
		return zcoll_flat(payload->result, 0);
	return zcoll_flat(payload->result + start,
			  offset_of(payload, nodes.end) - start);
}

/* Whether @hop carries sums, and not ranges of the result. */
static bool carries_sums(const struct zcoll_payload *payload,
			 struct zcoll_hop hop)
{
	return (payload->call->shape & ZCOLL_REDUCES) &&
	       !is_to_extra(payload, hop);
}

static int ranks_in(const struct zcoll_payload *payload, struct zcoll_hop hop,
		    int part)
{
	struct nodes nodes = sources_of(payload, hop, part);

	return payload->topology->first[nodes.end] -
	       payload->topology->first[nodes.first];
}

/* A raw sum comes last in a message, where it cannot misalign a partial one. */
static int part_at(const struct zcoll_payload *payload, struct zcoll_hop hop,
		   int index)
{
	return index ^ (ranks_in(payload, hop, ZCOLL_BASE) == 1);
}

void zcoll_payload_send(const struct zcoll_payload *payload,
			struct zcoll_hop hop, struct zcoll_buf *buf,
			struct zcoll_iov *iovs, union zcoll_scale *scales)
{
	size_t start = 0, count = 0;

	if (payload->call->shape & ZCOLL_REDUCES) {
		start = start_for(payload, hop);
		count = count_for(payload, hop.to, mask_after(payload, hop));
	}
	for (int i = 0; i < ZCOLL_NR_PARTS; i++) {
		int part = part_at(payload, hop, i);
		const struct zcoll_term *sum = &payload->sums[part];
		struct zcoll_buf range;

		if (!carries_sums(payload, hop)) {
			range = copied_by(payload, hop, i);
			range.ptr += start << zcoll_type_shift(
					     payload->call->signature.type);
			zcoll_buf_append(buf, iovs, range.ptr, range.len);
		} else if (count && ranks_in(payload, hop, part)) {
			scales[part] = sum->scale;
			zcoll_buf_append(
				buf, iovs,
				(const char *)sum->data +
					bytes_of(payload, sum->partial, start),
				bytes_of(payload, sum->partial, count));
		}
	}
}

/* Makes one of our sums the @count elements for us, joined with @theirs. */
static void add(struct zcoll_payload *payload, struct zcoll_hop hop, int part,
		struct zcoll_term theirs, size_t count)
{
	struct zcoll_term *sum = &payload->sums[part];
	bool final = payload->base == payload->topology->nr_nodes &&
		     2 * hop.bit == payload->base;
	char *out = final ? payload->result : next_spare(payload, part);
	struct zcoll_term terms[2];

	if (!sum->data) {
		*sum = theirs;
		sum->data = memcpy(out, theirs.data,
				   bytes_of(payload, theirs.partial, count));
		return;
	}
	terms[hop.to > hop.from] = *sum;
	terms[hop.to < hop.from] = theirs;
	zcoll_join(&payload->arithmetic, out, final, terms, 2, count);
	*sum = (struct zcoll_term){ .data = out, .partial = true };
}

static bool receive_sums(struct zcoll_payload *payload, struct zcoll_hop hop,
			 const char *data, size_t len,
			 const union zcoll_scale *scales)
{
	size_t count = count_for(payload, hop.to, mask_after(payload, hop));
	size_t start = start_for(payload, hop);

	for (int i = 0; count && i < ZCOLL_NR_PARTS; i++) {
		int part = part_at(payload, hop, i);
		int ranks = ranks_in(payload, hop, part);
		struct zcoll_term *sum = &payload->sums[part];
		const struct zcoll_term theirs = { .data = data,
						   .partial = ranks > 1,
						   .scale = scales[part] };
		size_t bytes = bytes_of(payload, theirs.partial, count);

		if (sum->data)
			sum->data = (const char *)sum->data +
				    bytes_of(payload, sum->partial, start);
		if (!ranks)
			continue;
		if (bytes > len)
			return false;
		add(payload, hop, part, theirs, count);
		data += bytes;
		len -= bytes;
	}
	if (count && 2 * hop.bit == payload->base &&
	    payload->sums[ZCOLL_EXTRA].data)
		zcoll_join(&payload->arithmetic, payload->result, true,
			   payload->sums, ZCOLL_NR_PARTS, count);
	return !len;
}

bool zcoll_payload_receive(struct zcoll_payload *payload, struct zcoll_hop hop,
			   const char *data, size_t len,
			   const union zcoll_scale *scales)
{
	if (carries_sums(payload, hop))
		return receive_sums(payload, hop, data, len, scales);
	for (int part = 0; part < ZCOLL_NR_PARTS; part++) {
		struct zcoll_buf range = copied_by(payload, hop, part);

		if (range.len > len)
			return false;
		memcpy(range.ptr, data, range.len);
		data += range.len;
		len -= range.len;
	}
	return !len;
}

void zcoll_payload_unpack(const struct zcoll_comm *comm,
			  const struct zcoll_call *call, const char *result)
{
	const int *position = comm->multinode->topology.position;
	size_t stride = zcoll_payload_input_bytes(comm, call);

	result += zcoll_in_offset(call, call->shape & ZCOLL_REDUCES ?
						comm->node->rank :
						comm->rank);
	if (!(call->shape & ZCOLL_OUT_BLOCKS)) {
		zcoll_buf_write(&call->out, 0, result, call->block, NULL);
		return;
	}
	for (int rank = 0; rank < comm->size; rank++)
		zcoll_buf_write(&call->out, zcoll_out_offset(call, rank),
				result + position[rank] * stride, call->block,
				NULL);
}
