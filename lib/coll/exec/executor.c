// SPDX-License-Identifier: MIT
/*
 * Runs a plan's lanes side by side: posts their transfers, and does their local
 * copies and reductions.
 */
#include "base/lock.h"
#include "coll/exec/executor.h"
#include "p2p/profile.h"
#include "plan/problem.h"
#include "reduce/partial.h"

/* A transfer that has been posted. */
struct zcoll_step_transfer {
	struct zcoll_transfer_entry entry;
	const struct zcoll_executor *executor;
	const struct zcoll_step *step;
};

/**
 * struct zcoll_lane - steps that run in order, up to before index @end
 * @next: the first step that has not started
 * @xfers: room for the most transfers that it has between two fences
 * @posted: how many of @xfers have been posted since the last fence
 * @completed: how many, from the first on, are known to have finished
 */
struct zcoll_lane {
	size_t end, next;
	struct zcoll_step_transfer *xfers;
	size_t posted, completed;
};

enum zcoll_type zcoll_acc_type(enum zcoll_type type,
			       enum zcoll_reduction reduction)
{
	return reduction == ZCOLL_USER ? type : zcoll_partial_type(type);
}

static unsigned int shift_of(const struct zcoll_executor *x,
			     enum zcoll_buffer buffer)
{
	return zcoll_type_shift(x->types[buffer]);
}

/* The buffer that gives the element type of the step's message or result. */
static enum zcoll_buffer measure_of(const struct zcoll_step *step)
{
	if (!zcoll_step_is_transfer(step))
		return step->to.buffer;
	return step->partial ? ZCOLL_ACC : ZCOLL_TMP;
}

static size_t bytes_of(const struct zcoll_executor *x,
		       const struct zcoll_step *step)
{
	return step->count << shift_of(x, measure_of(step));
}

/*
 * Returns the address of element @at of @place, and reduces @count to the
 * elements that are contiguous from there.
 */
static char *locate(const struct zcoll_executor *x,
		    const struct zcoll_place *place, size_t at, size_t *count)
{
	unsigned int shift = shift_of(x, place->buffer);
	char *ptr;

	*count = zcoll_buf_run(&x->bufs[place->buffer],
			       (place->offset + at) << shift, *count << shift,
			       &ptr) >>
		 shift;
	return ptr;
}

/*
 * Does elements @at to @end of a step that reduces. If there is a @message, it
 * starts at element @at.
 */
static void reduce(const struct zcoll_executor *x,
		   const struct zcoll_step *step, size_t at, size_t end,
		   const char *message)
{
	const struct zcoll_place *places[] = { &step->left, &step->right };
	unsigned int nr = message || step->right.buffer ? 2 : 1;

	for (size_t count; at < end; at += count) {
		struct zcoll_term terms[2];
		char *out;

		count = end - at;
		out = locate(x, &step->to, at, &count);
		for (unsigned int i = 0; i < nr; i++) {
			enum zcoll_buffer buffer = places[i]->buffer;

			terms[i] = (struct zcoll_term){
				.data = buffer ? locate(x, places[i], at,
							&count) :
						 message,
				.partial = buffer ? zcoll_holds_partials(
							    x->args.steps,
							    buffer) :
						    step->partial,
				.scale = x->args.call->scale,
			};
		}
		zcoll_join(&x->arithmetic, out, step->to.buffer != ZCOLL_ACC,
			   terms, nr, count);
		if (message)
			message += count << shift_of(x, measure_of(step));
	}
}

static void reduce_received(struct zcoll_transfer *transfer, size_t offset,
			    const void *data, size_t len)
{
	const struct zcoll_step_transfer *xfer = container_of(
		transfer, struct zcoll_step_transfer, entry.transfer);
	unsigned int shift = zcoll_type_shift(transfer->type);

	reduce(xfer->executor, xfer->step, offset >> shift,
	       (offset + len) >> shift, data);
}

static void observe(const struct zcoll_executor *x,
		    const struct zcoll_step *step)
{
	const struct zcoll_op_name *op_name = &x->transfers.op_name;
	struct zcoll_observation observation;

	if (!x->transfers.comm->observer)
		return;
	observation = (struct zcoll_observation){
		.moment = ZCOLL_STEP,
		.operation = op_name->operation,
		.label = op_name->label,
		.sequence = op_name->sequence,
		.bytes = bytes_of(x, step),
	};
	if (step->meta) {
		observation.meta = x->args.annotations[step->meta - 1].meta;
		observation.nr_meta =
			x->args.annotations[step->meta - 1].nr_meta;
	}
	zcoll_comm_observe(x->transfers.comm, &observation);
}

static void run_local(const struct zcoll_executor *x,
		      const struct zcoll_step *step)
{
	unsigned int shift = shift_of(x, step->to.buffer);

	if (step->kind == ZCOLL_STEP_COPY)
		zcoll_buf_copy(&x->bufs[step->to.buffer],
			       step->to.offset << shift,
			       &x->bufs[step->left.buffer],
			       step->left.offset << shift, step->count << shift,
			       NULL);
	else
		reduce(x, step, 0, step->count, NULL);
	observe(x, step);
}

/* The place that the transport itself reads or writes, or NULL. */
static const struct zcoll_place *moved_place(const struct zcoll_step *step)
{
	if (!step->count)
		return NULL;
	if (step->kind == ZCOLL_STEP_SEND)
		return &step->left;
	return step->kind == ZCOLL_STEP_RECV ? &step->to : NULL;
}

static int peer_of(const struct zcoll_executor *x,
		   const struct zcoll_step *step)
{
	if (!x->args.among_nodes)
		return step->peer;
	return share_owner(&x->transfers.comm->multinode->topology, step->peer,
			   x->args.share);
}

/* Among nodes, a plan's rail 0 stands for the one that the two ranks prefer. */
static int rail_index_of(const struct zcoll_executor *x,
			 const struct zcoll_step *step)
{
	if (x->args.among_nodes)
		return step->rail;
	return zcoll_multinode_rail_index(x->transfers.comm, step->peer,
					  step->rail);
}

static void post(struct zcoll_executor *x, const struct zcoll_step *step,
		 struct zcoll_step_transfer *xfer)
{
	struct zcoll_transfer *transfer = &xfer->entry.transfer;
	const struct zcoll_place *place = moved_place(step);
	uint64_t sequence = x->transfers.op_name.sequence & INT32_MAX;
	size_t count = step->count;

	xfer->executor = x;
	xfer->step = step;
	*transfer = (struct zcoll_transfer){
		.direction = step->kind == ZCOLL_STEP_SEND ? ZCOLL_SEND :
							     ZCOLL_RECV_EXACT,
		.context = ZCOLL_CONTEXT_PLAN,
		.type = x->types[measure_of(step)],
		.peer = peer_of(x, step),
		.rail_index = rail_index_of(x, step),
		.tag = (int64_t)(sequence << 32 |
				 (x->args.first_tag + step->tag)),
		.buf.len = bytes_of(x, step),
	};
	if (step->kind == ZCOLL_STEP_RECV_REDUCE)
		transfer->sink = reduce_received;
	else if (place && x->bufs[place->buffer].iovs)
		transfer->buf = x->slices[step - x->args.steps->step];
	else if (place)
		transfer->buf.ptr = locate(x, place, 0, &count);
	zcoll_transfer_set_post(&x->transfers, &xfer->entry,
				zcoll_current_task());
}

/* Starts all of the lane's steps that can start. Returns whether any did. */
static bool advance(struct zcoll_executor *x, struct zcoll_lane *lane)
{
	size_t before = lane->next;

	for (; lane->completed < lane->posted; lane->completed++) {
		const struct zcoll_step_transfer *xfer =
			&lane->xfers[lane->completed];

		if (!load_acquire(&xfer->entry.done) ||
		    load_relaxed(&x->transfers.cancelled))
			break;
		observe(x, xfer->step);
	}
	for (; lane->next < lane->end; lane->next++) {
		const struct zcoll_step *step =
			&x->args.steps->step[lane->next];

		if (step->fence && lane->completed < lane->posted)
			break;
		if (step->fence)
			lane->completed = lane->posted = 0;
		if (zcoll_step_is_transfer(step))
			post(x, step, &lane->xfers[lane->posted++]);
		else
			run_local(x, step);
	}
	return lane->next != before;
}

/*
 * Any thread may complete a transfer. If one does so during a pass over the
 * lanes, the pending count falls below its value before the pass, which ends
 * the wait.
 */
bool zcoll_executor_advance(struct zcoll_executor *x)
{
	bool started;

	do {
		x->pending = load_acquire(&x->transfers.pending);
		started = false;
		for (size_t i = 0; i < x->nr_lanes; i++)
			started |= advance(x, &x->lanes[i]);
		if (load_relaxed(&x->transfers.cancelled))
			return false;
	} while (started);
	return !x->pending;
}

int zcoll_executor_wait(struct zcoll_executor *x)
{
	bool cancelled = load_relaxed(&x->transfers.cancelled);

	return zcoll_transfer_set_wait(&x->transfers,
				       cancelled ? 0 : x->pending - 1);
}

bool zcoll_executor_poll(struct zcoll_executor *x)
{
	struct zcoll_waiter *waiter = &x->transfers.waiter;
	size_t pending = load_relaxed(&x->transfers.pending);

	zcoll_transfer_set_expect(&x->transfers, 0);
	return waiter->look(waiter) == ZCOLL_MOVING ||
	       load_relaxed(&x->transfers.pending) != pending;
}

/* Sets the buffers that live in scratch. */
static int lay_out(struct zcoll_executor *x, struct zcoll_scratch *scratch)
{
	const size_t *extent = x->args.steps->extent;
	const struct zcoll_buf *in = &x->args.in;
	size_t tmp = extent[ZCOLL_TMP] << shift_of(x, ZCOLL_TMP);
	size_t acc = extent[ZCOLL_ACC] << shift_of(x, ZCOLL_ACC);
	size_t acc_at = round_up(tmp, CACHE_LINE);
	size_t in_at = acc_at + round_up(acc, CACHE_LINE);
	size_t len = in_at + (x->args.aside ? in->len : 0);
	int err = zcoll_scratch_reserve(scratch, len);
	char *base = scratch->ptr;

	if (err || !len)
		return err;
	x->bufs[ZCOLL_TMP] = zcoll_flat(base, tmp);
	x->bufs[ZCOLL_ACC] = zcoll_flat(base + acc_at, acc);
	if (x->args.aside) {
		zcoll_buf_read(in, 0, base + in_at, in->len);
		x->bufs[ZCOLL_IN] = zcoll_flat(base + in_at, in->len);
	}
	return 0;
}

/* Tells the profiler's @task which transfers are to come. */
static void announce_transfers(const struct zcoll_executor *x,
			       struct zcoll_task *task)
{
	const struct zcoll_steps *steps = x->args.steps;
	struct zcoll_comm *comm = x->transfers.comm;

	zcoll_lock(&comm->lock);
	for (size_t i = 0; i < steps->nr; i++) {
		const struct zcoll_step *step = &steps->step[i];

		if (zcoll_step_is_transfer(step))
			zcoll_p2p_profile_expect(task, comm->p2p,
						 peer_of(x, step),
						 rail_index_of(x, step),
						 step->kind == ZCOLL_STEP_SEND,
						 bytes_of(x, step));
	}
	zcoll_unlock(&comm->lock);
}

/*
 * Counts the lanes, and returns how many transfers they need room for: each the
 * most that it has between two fences. Fills in @x->lanes, if that is set.
 */
static size_t cut_lanes(struct zcoll_executor *x)
{
	const struct zcoll_steps *steps = x->args.steps;
	size_t xfers = 0;

	x->nr_lanes = 0;
	for (size_t first = 0, i = 0; i < steps->nr; first = i) {
		size_t most = 0, nr = 0;

		for (; i < steps->nr &&
		       steps->step[i].lane == steps->step[first].lane;
		     i++) {
			if (steps->step[i].fence)
				nr = 0;
			nr += zcoll_step_is_transfer(&steps->step[i]);
			most = max_size(most, nr);
		}
		if (x->lanes)
			x->lanes[x->nr_lanes] = (struct zcoll_lane){
				.end = i,
				.next = first,
				.xfers = x->xfers + xfers,
			};
		x->nr_lanes++;
		xfers += most;
	}
	return xfers;
}

/* Returns how many iov entries the slices need. Fills in @x->iovs, if set. */
static size_t cut_slices(struct zcoll_executor *x)
{
	const struct zcoll_steps *steps = x->args.steps;
	size_t used = 0;

	if (!x->bufs[ZCOLL_IN].iovs && !x->bufs[ZCOLL_OUT].iovs)
		return 0;
	for (size_t i = 0; i < steps->nr; i++) {
		const struct zcoll_step *step = &steps->step[i];
		const struct zcoll_place *place = moved_place(step);
		size_t first = used;

		if (!place || !x->bufs[place->buffer].iovs)
			continue;
		if (x->iovs)
			x->slices[i] = (struct zcoll_buf){ 0 };
		for (size_t at = 0, count; at < step->count; at += count) {
			const char *ptr;

			count = step->count - at;
			ptr = locate(x, place, at, &count);
			used++;
			if (x->iovs)
				zcoll_buf_append(
					&x->slices[i], x->iovs + first, ptr,
					count << shift_of(x, place->buffer));
		}
	}
	return used;
}

static int make_tables(struct zcoll_executor *x, struct zcoll_tables *tables)
{
	size_t xfers = cut_lanes(x), iovs = cut_slices(x);
	size_t slices = iovs ? x->args.steps->nr : 0;
	int err = zcoll_tables_reserve(
		tables,
		xfers * sizeof(*x->xfers) + x->nr_lanes * sizeof(*x->lanes) +
			slices * sizeof(*x->slices) + iovs * sizeof(*x->iovs));

	if (err || !x->nr_lanes)
		return err;
	x->xfers = tables->ptr;
	x->lanes = (struct zcoll_lane *)(x->xfers + xfers);
	x->slices = (struct zcoll_buf *)(x->lanes + x->nr_lanes);
	x->iovs = (struct zcoll_iov *)(x->slices + slices);
	cut_lanes(x);
	cut_slices(x);
	return 0;
}

struct zcoll_op_name zcoll_running_name(const struct zcoll_comm *comm,
					const struct zcoll_call *call)
{
	return (struct zcoll_op_name){
		.operation = zcoll_operations[call->signature.opcode].name,
		.sequence = comm->node->calls,
		.label = call->options.label,
	};
}

int zcoll_fail_for_memory(struct zcoll_comm *comm,
			  const struct zcoll_call *call, int err)
{
	const struct zcoll_op_name op_name = zcoll_running_name(comm, call);

	return zcoll_node_fail_in(comm->node, &op_name, err,
				  "rank %d has no scratch: %s", comm->rank,
				  zcoll_last_error());
}

static int init(struct zcoll_executor *x, struct zcoll_comm *comm,
		const struct zcoll_executor_args *args)
{
	const struct zcoll_call *call = args->call;
	const struct zcoll_op_name op_name = zcoll_running_name(comm, call);

	*x = (struct zcoll_executor){
		.args = *args,
		.bufs = { [ZCOLL_IN] = args->in, [ZCOLL_OUT] = args->out },
		.arithmetic = zcoll_call_arithmetic(
			call, comm->node->kernels,
			args->among_nodes ? (unsigned int)comm->size :
					    args->steps->divisor),
	};
	for (int buffer = 0; buffer < ZCOLL_NR_BUFFERS; buffer++)
		x->types[buffer] =
			zcoll_holds_partials(args->steps, buffer) ?
				zcoll_acc_type(call->signature.type,
					       call->signature.reduction) :
				call->signature.type;
	return zcoll_transfer_set_init(&x->transfers, comm, &op_name,
				       call->options.timeout_ns);
}

int zcoll_executor_announce(struct zcoll_comm *comm,
			    const struct zcoll_executor_args *args)
{
	struct zcoll_executor x;
	int err = init(&x, comm, args);

	if (!err)
		announce_transfers(&x, zcoll_current_task());
	return err;
}

int zcoll_executor_start(struct zcoll_executor *x, struct zcoll_comm *comm,
			 const struct zcoll_executor_args *args)
{
	int err = init(x, comm, args);

	if (err)
		return err;
	err = lay_out(x, args->scratch ?: &comm->scratch) ?:
		      make_tables(x, args->tables ?: &comm->tables);
	return err ? zcoll_fail_for_memory(comm, args->call, err) : 0;
}

int zcoll_executor_run(struct zcoll_comm *comm,
		       const struct zcoll_executor_args *args)
{
	struct zcoll_executor x;
	int err = zcoll_executor_start(&x, comm, args);

	if (!err && zcoll_current_task())
		announce_transfers(&x, zcoll_current_task());
	while (!err && !zcoll_executor_advance(&x))
		err = zcoll_executor_wait(&x);
	zcoll_scratch_release(args->scratch ?: &comm->scratch);
	return err;
}
