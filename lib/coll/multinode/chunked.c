// SPDX-License-Identifier: MIT
/*
 * The pipeline of a large call across nodes; see chunked.h.
 *
 * A rank on a node with fewer ranks than the fullest owns several shares. A local
 * phase then takes several passes, and pass p is for the shares from p times the
 * node's size on. On the network all of them run at once. A rank blocks only on the
 * lowest unfinished share of its oldest chunk, so the ranks cannot deadlock.
 */
#include <stdlib.h>

#include "coll/exec/among_nodes.h"
#include "coll/multinode/chunked.h"
#include "coll/multinode/phase.h"
#include "coll/multinode/shares.h"
#include "plan/problem.h"
#include "trace/task.h"

/* The chunks that may be on the network at once. */
#define DEPTH 3

/**
 * struct owned - the network phase of a share that we own
 * @view: the iov entries of the caller's buffer in it
 */
struct owned {
	struct zcoll_phase_run run;
	struct zcoll_tables view;
	bool running;
};

/**
 * struct flight - one chunk, from its first phase to its last
 * @shares: ours, pass after pass: first the partial results, then the final ones
 * @owned: one for each pass in which we own a share
 */
struct flight {
	size_t chunk;
	struct zcoll_scratch shares;
	struct owned *owned;
};

/**
 * struct zcoll_chunked - the running call, and the memory that is kept for the next
 * @pattern: the operation, which is also that among the nodes
 * @node_number: that of our node
 * @root_node: that of the root's, or 0
 * @nr_passes: in each local phase
 * @nr_owned: the passes in which we own a share
 * @widening: log2 of how much wider a partial result is than an input
 * @results_at: where the final results start in &flight.shares
 * @oldest: the first chunk that is still on the network
 * @end: the first chunk that has not been there
 * @views: the iov entries of the caller's buffers in a local phase, by side
 * @bounds: of the blocks of the phase that is starting
 * @owned: those of all @flights; @bounds follows
 */
struct zcoll_chunked {
	struct zcoll_comm *comm;
	const struct zcoll_call *call;
	struct zcoll_cut cut;
	enum zcoll_pattern pattern;
	int node_number;
	int root_node;
	int nr_passes;
	int nr_owned;
	unsigned int widening;
	size_t results_at;
	size_t oldest, end;

	struct flight flights[DEPTH];
	struct zcoll_tables views[ZCOLL_NR_SIDES];
	size_t *bounds;
	struct owned owned[];
};

static enum zcoll_pattern pattern_of(const struct zcoll_call *call)
{
	if (call->shape & ZCOLL_ROOT_GIVES)
		return ZCOLL_PATTERN_BROADCAST;
	if (call->shape & ZCOLL_ROOT_TAKES)
		return ZCOLL_PATTERN_REDUCE;
	if (call->shape & ZCOLL_IN_BLOCKS)
		return ZCOLL_PATTERN_REDUCE_SCATTER;
	if (call->shape & ZCOLL_OUT_BLOCKS)
		return ZCOLL_PATTERN_ALLGATHER;
	return ZCOLL_PATTERN_ALLREDUCE;
}

static struct flight *flight_of(struct zcoll_chunked *c, size_t chunk)
{
	return &c->flights[chunk % DEPTH];
}

static int share_of(const struct zcoll_chunked *c, int pass)
{
	return pass * c->comm->node->size + c->comm->node->rank;
}

/* Our share of @pass, as a @partial result or as a final one. */
static struct zcoll_buf own_share(const struct zcoll_chunked *c,
				  const struct flight *flight, int pass,
				  bool partial)
{
	size_t len =
		zcoll_share_bytes(&c->cut, flight->chunk, share_of(c, pass));
	unsigned int shift = partial ? c->widening : 0;
	size_t offset = (partial ? 0 : c->results_at) +
			(pass * c->cut.share_bytes << shift);

	return zcoll_flat(len ? (char *)flight->shares.ptr + offset : NULL,
			  len << shift);
}

static int check_memory(const struct zcoll_chunked *c, int err)
{
	return err ? zcoll_fail_for_memory(c->comm, c->call, err) : 0;
}

/* Whether the first @nr blocks of @bounds have one length. */
static bool is_even(const size_t *bounds, int nr)
{
	for (int i = 1; i < nr; i++)
		if (bounds[i + 1] - bounds[i] != bounds[1])
			return false;
	return true;
}

/* What a local phase has in common with the call. */
static struct zcoll_call local_call(const struct zcoll_chunked *c,
				    enum zcoll_opcode opcode, size_t block)
{
	const struct zcoll_call *call = c->call;
	struct zcoll_call local = {
		.signature = {
			.count = block >> zcoll_type_shift(call->signature.type),
			.opcode = opcode,
			.type = call->signature.type,
		},
		.block = block,
		.lengths_checked = true,
	};

	if (zcoll_operations[opcode].shape &
	    (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES))
		local.signature.root =
			zcoll_local_rank(c->comm, call->signature.root);
	if (zcoll_operations[opcode].shape & ZCOLL_REDUCES) {
		local.signature.reduction = call->signature.reduction;
		local.reduce = call->reduce;
		local.scale = call->scale;
		local.combine = call->combine;
		local.combine_arg = call->combine_arg;
		local.partial = true;
	}
	return local;
}

/*
 * Moves the shares of @pass between the caller's buffer and their owners, by the
 * operation @even or its @uneven form.
 */
static int run_pass(struct zcoll_chunked *c, const struct flight *flight,
		    int pass, enum zcoll_opcode even, enum zcoll_opcode uneven)
{
	int size = c->comm->node->size;
	const struct zcoll_shares shares = { flight->chunk, pass * size, size };
	const struct zcoll_call *call = c->call;
	size_t *bounds = c->bounds;
	struct zcoll_call local;
	int err = 0;

	for (int i = 0; i < size; i++)
		bounds[i + 1] = bounds[i] + zcoll_share_bytes(&c->cut,
							      shares.chunk,
							      shares.first + i);
	if (!bounds[size])
		return 0;
	local = is_even(bounds, size) ? local_call(c, even, bounds[1]) :
					local_call(c, uneven, 0);
	if (local.partial) {
		local.in_bounds = local.block ? NULL : bounds;
		local.out = own_share(c, flight, pass, true);
		err = zcoll_view_shares(&local.in, &c->views[ZCOLL_SIDE_IN],
					&call->in, &c->cut, shares);
	} else {
		local.in = own_share(c, flight, pass, false);
	}
	if (!local.partial && zcoll_takes(call, c->comm->rank)) {
		local.out_bounds = local.block ? NULL : bounds;
		err = zcoll_view_shares(&local.out, &c->views[ZCOLL_SIDE_OUT],
					&call->out, &c->cut, shares);
	}
	return check_memory(c, err) ?: zcoll_local_phase(c->comm, call, &local);
}

static int run_passes(struct zcoll_chunked *c, const struct flight *flight,
		      enum zcoll_opcode even, enum zcoll_opcode uneven)
{
	int err = 0;

	for (int pass = 0; !err && pass < c->nr_passes; pass++)
		err = run_pass(c, flight, pass, even, uneven);
	return err;
}

static int broadcast_locally(struct zcoll_chunked *c, size_t chunk)
{
	const struct zcoll_range range = zcoll_chunk_range(&c->cut, chunk, 0);
	struct zcoll_call local = local_call(c, ZCOLL_OP_BROADCAST, range.len);
	const struct zcoll_call *call = c->call;
	int err = zcoll_view_range(&local.out, &c->views[ZCOLL_SIDE_OUT],
				   &call->out, range);

	if (!err && zcoll_gives(call, c->comm->rank))
		err = zcoll_view_range(&local.in, &c->views[ZCOLL_SIDE_IN],
				       &call->in, range);
	return check_memory(c, err) ?: zcoll_local_phase(c->comm, call, &local);
}

static bool has_root(const struct zcoll_chunked *c)
{
	return c->node_number == c->root_node;
}

static int run_before(struct zcoll_chunked *c, const struct flight *flight)
{
	if (c->call->shape & ZCOLL_REDUCES)
		return run_passes(c, flight, ZCOLL_OP_REDUCE_SCATTER,
				  ZCOLL_OP_REDUCE_SCATTERV);
	if (c->pattern == ZCOLL_PATTERN_BROADCAST && has_root(c))
		return broadcast_locally(c, flight->chunk);
	return 0;
}

/* Whether the network phase leaves our node's results with the shares' owners. */
static bool has_results(const struct zcoll_chunked *c)
{
	if (c->pattern == ZCOLL_PATTERN_REDUCE)
		return has_root(c);
	if (c->pattern == ZCOLL_PATTERN_BROADCAST)
		return !has_root(c);
	return c->pattern != ZCOLL_PATTERN_REDUCE_SCATTER;
}

static int run_after(struct zcoll_chunked *c, const struct flight *flight)
{
	if (!has_results(c))
		return 0;
	if (c->pattern == ZCOLL_PATTERN_REDUCE)
		return run_passes(c, flight, ZCOLL_OP_GATHER, ZCOLL_OP_GATHERV);
	return run_passes(c, flight, ZCOLL_OP_ALLGATHER, ZCOLL_OP_ALLGATHERV);
}

/* Our block of @share, in a call that has blocks; empty unless it is our first. */
static struct zcoll_range own_block(const struct zcoll_chunked *c, size_t chunk,
				    int share)
{
	if (share != c->comm->node->rank)
		return (struct zcoll_range){ 0 };
	return zcoll_chunk_range(&c->cut, chunk, c->comm->rank);
}

/* Fills in the network phase of @share, but for its buffers. False if it is empty. */
static bool describe_share(struct zcoll_chunked *c, size_t chunk, int share,
			   struct zcoll_phase *phase)
{
	unsigned int shift = zcoll_type_shift(c->call->signature.type);
	size_t len = zcoll_share_bytes(&c->cut, chunk, share);
	int nr_nodes = c->cut.topology->nr_nodes;
	size_t *bounds = c->bounds;

	*phase = (struct zcoll_phase){
		.pattern = c->pattern,
		.share = share,
		.sharers = c->cut.topology->widest,
		.root = c->root_node,
		.count = len >> shift,
		.partial = c->call->shape & ZCOLL_REDUCES,
	};
	if (!zcoll_has_blocks(c->call))
		return len;
	for (int node = 0; node < nr_nodes; node++)
		bounds[node + 1] =
			bounds[node] +
			zcoll_share_piece(&c->cut, chunk, share, node).len;
	phase->count = own_block(c, chunk, share).len >> shift;
	phase->uneven = !is_even(bounds, nr_nodes);
	if (phase->uneven && phase->partial)
		phase->in_bounds = bounds;
	else if (phase->uneven)
		phase->out_bounds = bounds;
	return len;
}

/* A profiler must know of all the transfers with a peer when the first starts. */
static int announce(struct zcoll_chunked *c)
{
	struct zcoll_phase phase;
	int err = 0;

	for (size_t chunk = 0; chunk < c->cut.nr_chunks; chunk++)
		for (int pass = 0; !err && pass < c->nr_owned; pass++)
			if (describe_share(c, chunk, share_of(c, pass), &phase))
				err = zcoll_phase_announce(c->comm, c->call,
							   &phase);
	return err;
}

/* Starts the network phase of our share of @pass, unless that is empty. */
static int start_share(struct zcoll_chunked *c, const struct flight *flight,
		       int pass)
{
	const struct zcoll_call *call = c->call;
	struct owned *owned = &flight->owned[pass];
	int share = share_of(c, pass), err = 0;
	struct zcoll_phase phase;

	if (!describe_share(c, flight->chunk, share, &phase))
		return 0;
	if (phase.partial)
		phase.in = own_share(c, flight, pass, true);
	if (has_results(c))
		phase.out = own_share(c, flight, pass, false);
	if (c->pattern == ZCOLL_PATTERN_REDUCE_SCATTER) {
		err = zcoll_view_range(&phase.out, &owned->view, &call->out,
				       own_block(c, flight->chunk, share));
	} else if (c->pattern == ZCOLL_PATTERN_ALLGATHER) {
		err = zcoll_view_range(&phase.in, &owned->view, &call->in,
				       own_block(c, flight->chunk, share));
	} else if (c->pattern == ZCOLL_PATTERN_BROADCAST && has_root(c)) {
		err = zcoll_view_shares(
			&phase.in, &owned->view, &call->out, &c->cut,
			(struct zcoll_shares){ flight->chunk, share, 1 });
		phase.out = phase.in;
	}
	err = check_memory(c, err) ?:
		      zcoll_phase_start(&owned->run, c->comm, call, &phase,
					share * DEPTH + flight->chunk % DEPTH);
	owned->running = !err;
	/* A rank that waits for a late one in its own node times out first. */
	owned->run.executor.transfers.slack_ns = ZCOLL_SLACK_NS;
	return err;
}

static struct owned *end_of_owned(struct zcoll_chunked *c)
{
	return c->owned + DEPTH * (size_t)c->nr_owned;
}

static void end_share(struct owned *owned)
{
	zcoll_phase_end(&owned->run);
	owned->running = false;
}

/* Starts all the steps that need no wait, those of older chunks first. */
static void advance(struct zcoll_chunked *c)
{
	for (size_t chunk = c->oldest; chunk < c->end; chunk++) {
		struct owned *owned = flight_of(c, chunk)->owned;

		for (int pass = 0; pass < c->nr_owned; pass++, owned++)
			if (owned->running &&
			    zcoll_executor_advance(&owned->run.executor))
				end_share(owned);
	}
}

/* Some plan that has transfers pending, or NULL. */
static struct zcoll_executor *find_pending(struct zcoll_chunked *c)
{
	for (struct owned *owned = c->owned; owned < end_of_owned(c); owned++) {
		if (owned->running &&
		    load_relaxed(&owned->run.executor.transfers.pending))
			return &owned->run.executor;
	}
	return NULL;
}

/* One poll moves the transfers of all chunks. Returns whether any has moved. */
static bool poll_network(struct zcoll_comm *comm)
{
	struct zcoll_executor *executor =
		find_pending(comm->multinode->chunked);

	return executor && zcoll_executor_poll(executor);
}

/* Does all that needs no wait, so that the network has work during a local phase. */
static int feed_network(struct zcoll_chunked *c)
{
	struct zcoll_node *node = c->comm->node;

	do
		advance(c);
	while (poll_network(c->comm));
	node->outer.poll = find_pending(c) ? poll_network : NULL;
	return zcoll_node_error(node);
}

static int await_oldest(struct zcoll_chunked *c)
{
	struct owned *owned = flight_of(c, c->oldest)->owned;
	int err = 0;

	zcoll_network_phase_begin(c->comm);
	advance(c);
	for (int pass = 0; !err && pass < c->nr_owned; pass++, owned++) {
		while (!err && owned->running) {
			err = zcoll_executor_wait(&owned->run.executor);
			advance(c);
		}
	}
	zcoll_network_phase_end(c->comm);
	return err;
}

static int begin_chunk(struct zcoll_chunked *c, size_t scratch_bytes)
{
	struct flight *flight = flight_of(c, c->end);
	int err = zcoll_scratch_reserve(&flight->shares, scratch_bytes);

	flight->chunk = c->end;
	err = check_memory(c, err) ?: feed_network(c);
	if (!err)
		err = run_before(c, flight);
	for (int pass = 0; !err && pass < c->nr_owned; pass++)
		err = start_share(c, flight, pass);
	c->end++;
	return err;
}

static int end_chunk(struct zcoll_chunked *c)
{
	const struct flight *flight = flight_of(c, c->oldest);
	int err = await_oldest(c);

	if (err)
		return err;
	c->oldest++;
	return feed_network(c) ?: run_after(c, flight);
}

/* The communicator has failed, so these waits cancel the transfers. */
static void abandon(struct zcoll_chunked *c)
{
	for (struct owned *owned = c->owned; owned < end_of_owned(c); owned++) {
		if (!owned->running)
			continue;
		zcoll_transfer_set_wait(&owned->run.executor.transfers, 0);
		end_share(owned);
	}
}

/* Returns the scratch that a chunk needs. */
static size_t describe(struct zcoll_chunked *c, const struct zcoll_call *call)
{
	const struct zcoll_topology *topology = &c->comm->multinode->topology;
	bool rooted = call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES);
	size_t owned_bytes;

	c->call = call;
	c->pattern = pattern_of(call);
	c->root_node = rooted ? topology->node[call->signature.root] : 0;
	c->widening = zcoll_widening(call);
	c->oldest = c->end = 0;
	zcoll_cut_init(&c->cut, topology, call, c->widening);
	owned_bytes = c->nr_owned * c->cut.share_bytes;
	/* A result replaces a partial result that is no wider. */
	c->results_at = c->widening ? owned_bytes << c->widening : 0;
	return c->results_at + owned_bytes;
}

static struct zcoll_chunked *create(struct zcoll_comm *comm)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;
	const struct zcoll_node *node = comm->node;
	size_t nr_owned = (topology->widest - 1 - node->rank) / node->size + 1;
	size_t nr_bounds = max_size(node->size, topology->nr_nodes) + 1;
	struct zcoll_chunked *c =
		calloc(1, sizeof(*c) + DEPTH * nr_owned * sizeof(*c->owned) +
				  nr_bounds * sizeof(*c->bounds));

	if (!c)
		return NULL;
	c->comm = comm;
	c->node_number = topology->node[comm->rank];
	c->nr_passes = (topology->widest - 1) / node->size + 1;
	c->nr_owned = (int)nr_owned;
	for (int i = 0; i < DEPTH; i++)
		c->flights[i].owned = c->owned + i * nr_owned;
	c->bounds = (size_t *)(c->owned + DEPTH * nr_owned);
	return c;
}

int zcoll_chunked_run(struct zcoll_comm *comm, const struct zcoll_call *call)
{
	struct zcoll_multinode *multinode = comm->multinode;
	struct zcoll_chunked *c = multinode->chunked ?: create(comm);
	size_t scratch_bytes;
	int err = 0;

	if (!c)
		return zcoll_fail_for_memory(comm, call, zcoll_no_memory());
	multinode->chunked = c;
	scratch_bytes = describe(c, call);
	if (zcoll_current_task())
		err = announce(c);
	while (!err && c->oldest < c->cut.nr_chunks)
		err = c->end < min_size(c->oldest + DEPTH, c->cut.nr_chunks) ?
			      begin_chunk(c, scratch_bytes) :
			      end_chunk(c);
	comm->node->outer.poll = NULL;
	if (!err)
		return 0;
	abandon(c);
	return zcoll_node_error(comm->node);
}

void zcoll_chunked_free(struct zcoll_chunked *chunked)
{
	if (!chunked)
		return;
	for (int i = 0; i < DEPTH; i++)
		zcoll_scratch_free(&chunked->flights[i].shares);
	for (struct owned *owned = chunked->owned;
	     owned < end_of_owned(chunked); owned++) {
		zcoll_tables_free(&owned->view);
		zcoll_phase_run_free(&owned->run);
	}
	for (int side = 0; side < ZCOLL_NR_SIDES; side++)
		zcoll_tables_free(&chunked->views[side]);
	free(chunked);
}
