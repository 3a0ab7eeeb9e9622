// SPDX-License-Identifier: MIT
/*
 * Collectives and messages. The library cannot see where a buffer ends, so every
 * length is checked here.
 */
#include "call.h"

enum opcode {
	BARRIER,
	SHUTDOWN,
	ALLREDUCE,
	REDUCE,
	REDUCE_SCATTER,
	BROADCAST,
	ALLGATHER,
	GATHER,
	SCATTER,
	ALLTOALL,
	SCAN,
	EXSCAN,
	ALLGATHERV,
	GATHERV,
	SCATTERV,
	ALLTOALLV,
	REDUCE_SCATTERV,
	NR_OPCODES,
};

enum {
	NO_DATA = 1 << 0,
	REDUCES = 1 << 1,
	IN_PLACE = 1 << 2, /* without a receive buffer */
	SEND_BLOCKS = 1 << 3, /* that buffer has a block for each rank */
	RECV_BLOCKS = 1 << 4,
	ROOT_SENDS = 1 << 5, /* no other rank has that buffer */
	ROOT_RECEIVES = 1 << 6,
	UNEVEN = 1 << 7,
};

static const struct {
	const char *name;
	unsigned int shape;
} operations[NR_OPCODES] = {
	[BARRIER] = { "barrier", NO_DATA },
	[SHUTDOWN] = { "shutdown", NO_DATA },
	[ALLREDUCE] = { "allreduce", REDUCES | IN_PLACE },
	[REDUCE] = { "reduce", REDUCES | IN_PLACE | ROOT_RECEIVES },
	[REDUCE_SCATTER] = { "reduce_scatter", REDUCES | SEND_BLOCKS },
	[BROADCAST] = { "broadcast", IN_PLACE },
	[ALLGATHER] = { "allgather", RECV_BLOCKS },
	[GATHER] = { "gather", RECV_BLOCKS | ROOT_RECEIVES },
	[SCATTER] = { "scatter", SEND_BLOCKS | ROOT_SENDS },
	[ALLTOALL] = { "alltoall", IN_PLACE | SEND_BLOCKS | RECV_BLOCKS },
	[SCAN] = { "scan", REDUCES | IN_PLACE },
	[EXSCAN] = { "exscan", REDUCES | IN_PLACE },
	[ALLGATHERV] = { "allgatherv", UNEVEN | RECV_BLOCKS },
	[GATHERV] = { "gatherv", UNEVEN | RECV_BLOCKS | ROOT_RECEIVES },
	[SCATTERV] = { "scatterv", UNEVEN | SEND_BLOCKS | ROOT_SENDS },
	[ALLTOALLV] = { "alltoallv", UNEVEN | SEND_BLOCKS | RECV_BLOCKS },
	[REDUCE_SCATTERV] = { "reduce_scatterv",
			      UNEVEN | REDUCES | SEND_BLOCKS },
};

/* The arguments of Handle.collective(). Even calls stop before the counts. */
enum {
	ARG_BLOCKS,
	ARG_NAME,
	ARG_SEND,
	ARG_RECV,
	ARG_REDUCTION,
	ARG_ROOT,
	ARG_TIMEOUT,
	ARG_SEND_COUNTS,
	ARG_SEND_OFFSETS,
	ARG_RECV_COUNTS,
	ARG_RECV_OFFSETS,
	NR_ARGS,
};

/**
 * struct side - the input or the output, in the library's elements
 * @which: its name in messages
 * @buffer: NULL where this rank has none
 * @ptr: its start
 * @count: the length of a block; in an uneven side, of this rank's
 * @own: the offset of this rank's block
 * @counts: of an uneven side's blocks; allocated together with @offsets
 * @offsets: of those blocks
 */
struct side {
	const char *which;
	const struct buffer *buffer;
	void *ptr;
	size_t count;
	size_t own;
	size_t *counts;
	size_t *offsets;
};

struct collective {
	enum opcode opcode;
	const char *name;
	unsigned int shape;
	struct side send, recv;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
};

/* Dictionaries from names to numbers. */
static PyObject *opcodes, *reductions;

static int look_up(PyObject *names, PyObject *name, const char *what)
{
	PyObject *number = PyDict_GetItemWithError(names, name);

	if (number)
		return (int)PyLong_AsLong(number);
	return PyErr_Occurred() ? -1 :
				  fail(ValueError, "%R is not %s", name, what);
}

static int take_buffers(const struct comm *comm, struct collective *c,
			struct call *call, PyObject *const *args)
{
	bool is_root = comm->rank == c->root;
	bool sends = is_root || !(c->shape & ROOT_SENDS);
	bool receives = is_root || !(c->shape & ROOT_RECEIVES);

	if (c->opcode == EXSCAN && !comm->rank)
		receives = false;
	if ((c->shape & IN_PLACE) && args[ARG_RECV] == Py_None) {
		bool written = receives && !(c->opcode == BROADCAST && is_root);

		c->send.which = c->recv.which = "buffer";
		c->send.buffer = &call->send;
		c->recv.buffer = receives ? &call->send : NULL;
		return buffer_get(&call->send, args[ARG_SEND], written, c->name,
				  "buffer");
	}
	c->send.buffer = sends ? &call->send : NULL;
	c->recv.buffer = receives ? &call->recv : NULL;
	if ((sends && buffer_get(&call->send, args[ARG_SEND], false, c->name,
				 c->send.which)) ||
	    (receives && buffer_get(&call->recv, args[ARG_RECV], true, c->name,
				    c->recv.which)))
		return -1;
	if (sends && receives &&
	    !buffer_same_elements(&call->send, &call->recv))
		return fail(
			TypeError,
			"%s: the send and receive buffers have different types of element",
			c->name);
	return 0;
}

static int take_numbers(const struct comm *comm, const char *op,
			const char *what, PyObject *sequence, size_t *numbers)
{
	if (!PySequence_Check(sequence))
		return fail(TypeError, "%s: the %s are not a sequence", op,
			    what);
	if (PySequence_Size(sequence) != comm->size)
		return PyErr_Occurred() ?
			       -1 :
			       fail(ValueError,
				    "%s: the %s must have an entry for each of %d ranks",
				    op, what, comm->size);
	for (int i = 0; i < comm->size; i++) {
		PyObject *item = PySequence_GetItem(sequence, i);
		Py_ssize_t number = item ? PyNumber_AsSsize_t(item, NULL) : -1;

		Py_XDECREF(item);
		if (number < 0)
			return PyErr_Occurred() ?
				       -1 :
				       fail(ValueError,
					    "%s: entry %d of the %s is negative",
					    op, i, what);
		numbers[i] = number;
	}
	return 0;
}

static int take_uneven(const struct comm *comm, const char *op,
		       struct side *side, PyObject *counts, PyObject *offsets)
{
	const struct buffer *buffer = side->buffer;
	size_t end = 0;

	side->counts = PyMem_Malloc(2 * sizeof(size_t) * comm->size);
	if (!side->counts)
		return fail(MemoryError, "%s: out of memory", op);
	side->offsets = side->counts + comm->size;
	if (take_numbers(comm, op, "counts", counts, side->counts) ||
	    (offsets != Py_None &&
	     take_numbers(comm, op, "offsets", offsets, side->offsets)))
		return -1;
	for (int i = 0; i < comm->size; i++) {
		size_t start = offsets == Py_None ? end : side->offsets[i];

		/* Neither term is above SSIZE_MAX. */
		end = start + side->counts[i];
		if (end > buffer->count)
			return fail(
				ValueError,
				"%s: block %d ends at element %zu, but the %s has %zu",
				op, i, end, side->which, buffer->count);
		side->counts[i] *= buffer->parts;
		side->offsets[i] = start * buffer->parts;
	}
	side->count = side->counts[comm->rank];
	side->own = side->offsets[comm->rank];
	return 0;
}

static int take_side(const struct comm *comm, const struct collective *c,
		     struct side *side, bool blocks, PyObject *const *layout)
{
	const struct buffer *buffer = side->buffer;

	if (!buffer)
		return 0;
	side->ptr = buffer->ptr;
	side->count = buffer->count * buffer->parts;
	if (!blocks)
		return 0;
	if (c->shape & UNEVEN)
		return take_uneven(comm, c->name, side, layout[0], layout[1]);
	if (buffer->count % comm->size)
		return fail(
			ValueError,
			"%s: the %s has %zu elements, which is not a block for each of %d ranks",
			c->name, side->which, buffer->count, comm->size);
	side->count /= comm->size;
	side->own = side->count * comm->rank;
	return 0;
}

static int check_sides(const struct collective *c)
{
	const struct side *send = &c->send, *recv = &c->recv;

	if (!send->buffer || !recv->buffer)
		return 0;
	if (send->count != recv->count)
		return fail(
			ValueError,
			"%s: this rank's block has %zu elements in the send buffer, but %zu in the receive buffer",
			c->name, send->count / send->buffer->parts,
			recv->count / recv->buffer->parts);
	/* The library would take the rank's own block in place of the smaller one. */
	if (send->ptr == recv->ptr && send->count && !(c->shape & REDUCES) &&
	    !(c->shape & SEND_BLOCKS) != !(c->shape & RECV_BLOCKS) &&
	    send->own != recv->own)
		return fail(
			ValueError,
			"%s: the buffers overlap, but not in this rank's own block",
			c->name);
	return 0;
}

static int take_reduction(struct collective *c, enum kind kind, PyObject *name)
{
	int op = look_up(reductions, name, "a reduction");

	if (op < 0)
		return -1;
	if (kind == KIND_OPAQUE)
		return fail(
			TypeError,
			"%s: elements of this type can be moved, not reduced",
			c->name);
	if ((kind == KIND_COMPLEX && op != ZCOLL_SUM && op != ZCOLL_AVG) ||
	    (kind == KIND_BOOL && op == ZCOLL_AVG))
		return fail(TypeError, "%s: %s elements have no %R", c->name,
			    kind == KIND_BOOL ? "bool" : "complex", name);
	c->reduction = kind == KIND_BOOL && op == ZCOLL_SUM ? ZCOLL_MAX : op;
	return 0;
}

static int take_data(const struct comm *comm, struct collective *c,
		     struct call *call, PyObject *const *args)
{
	if (take_int(args[ARG_ROOT], &c->root) ||
	    take_buffers(comm, c, call, args) ||
	    take_side(comm, c, &c->send, c->shape & SEND_BLOCKS,
		      args + ARG_SEND_COUNTS) ||
	    take_side(comm, c, &c->recv, c->shape & RECV_BLOCKS,
		      args + ARG_RECV_COUNTS) ||
	    check_sides(c))
		return -1;
	c->type = c->send.buffer ? call->send.type : call->recv.type;
	return c->shape & REDUCES ?
		       take_reduction(c, call->send.kind, args[ARG_REDUCTION]) :
		       0;
}

static int submit(struct zcoll_comm *comm, const struct collective *c,
		  const struct zcoll_opts *opts)
{
	const struct side *send = &c->send, *recv = &c->recv;
	size_t count = send->buffer ? send->count : recv->count;
	void *in = send->ptr, *out = recv->ptr;
	enum zcoll_reduction op = c->reduction;
	enum zcoll_type type = c->type;
	int root = c->root;

	switch (c->opcode) {
	case ALLREDUCE:
		return zcoll_allreduce(comm, in, out, count, type, op, opts);
	case REDUCE:
		return zcoll_reduce(comm, in, out, count, type, op, root, opts);
	case REDUCE_SCATTER:
		return zcoll_reduce_scatter(comm, in, out, count, type, op,
					    opts);
	case BROADCAST:
		return zcoll_broadcast(comm, in, out, count, type, root, opts);
	case ALLGATHER:
		return zcoll_allgather(comm, in, out, count, type, opts);
	case GATHER:
		return zcoll_gather(comm, in, out, count, type, root, opts);
	case SCATTER:
		return zcoll_scatter(comm, in, out, count, type, root, opts);
	case ALLTOALL:
		return zcoll_alltoall(comm, in, out, count, type, opts);
	case SCAN:
		return zcoll_scan(comm, in, out, count, type, op, opts);
	case EXSCAN:
		return zcoll_exscan(comm, in, out, count, type, op, opts);
	case ALLGATHERV:
		return zcoll_allgatherv(comm, in, count, out, recv->counts,
					recv->offsets, type, opts);
	case GATHERV:
		return zcoll_gatherv(comm, in, count, out, recv->counts,
				     recv->offsets, type, root, opts);
	case SCATTERV:
		return zcoll_scatterv(comm, in, send->counts, send->offsets,
				      out, count, type, root, opts);
	case ALLTOALLV:
		return zcoll_alltoallv(comm, in, send->counts, send->offsets,
				       out, recv->counts, recv->offsets, type,
				       opts);
	case REDUCE_SCATTERV:
		return zcoll_reduce_scatterv(comm, in, out, send->counts, type,
					     op, opts);
	case SHUTDOWN:
		return zcoll_shutdown(comm, opts);
	default:
		return zcoll_barrier(comm, opts);
	}
}

PyObject *call_collective(struct comm *comm, PyObject *const *args,
			  Py_ssize_t nr)
{
	struct collective c = { .send.which = "send buffer",
				.recv.which = "receive buffer" };
	const struct zcoll_opts *opts;
	struct zcoll_opts options;
	struct call room, *call;
	struct wait wait;
	int opcode, err;

	if (nr < ARG_SEND_COUNTS)
		return PyErr_Format(PyExc_TypeError, "too few arguments");
	opcode = look_up(opcodes, args[ARG_NAME], "a collective");
	if (opcode < 0)
		return NULL;
	c.opcode = opcode;
	c.name = operations[opcode].name;
	c.shape = operations[opcode].shape;
	if ((c.shape & UNEVEN) && nr < NR_ARGS)
		return PyErr_Format(PyExc_TypeError, "too few arguments");
	call = call_begin(comm, c.name, args[ARG_BLOCKS], &room);
	if (!call)
		return NULL;
	err = call_options(call, args[ARG_TIMEOUT], &options, &opts);
	if (!err && !(c.shape & NO_DATA))
		err = take_data(comm, &c, call, args);
	if (!err) {
		wait_begin(&wait, comm);
		err = wait_end(&wait, submit(comm->comm, &c, opts));
	}
	if (c.shape & UNEVEN) {
		PyMem_Free(c.send.counts);
		PyMem_Free(c.recv.counts);
	}
	return call_end(comm, call, err);
}

/* @args holds the object, the peer and the tag. */
static int take_message(struct zcoll_message *message, struct call *call,
			enum zcoll_direction direction, const char *op,
			PyObject *const *args)
{
	bool sends = direction == ZCOLL_SEND;
	struct buffer *buffer = sends ? &call->send : &call->recv;

	if (take_int(args[1], &message->peer) ||
	    take_int(args[2], &message->tag) ||
	    buffer_get(buffer, args[0], !sends, op,
		       sends ? "send buffer" : "receive buffer"))
		return -1;
	message->direction = direction;
	message->type = buffer->type;
	message->ptr = buffer->ptr;
	message->count = buffer->count * buffer->parts;
	message->envelope = sends ? NULL : &call->envelope;
	call->receives |= !sends;
	return 0;
}

static bool overlap(const struct zcoll_message *a,
		    const struct zcoll_message *b)
{
	uintptr_t start_a = (uintptr_t)a->ptr, start_b = (uintptr_t)b->ptr;

	return a->count && b->count &&
	       start_a < start_b + b->count * zcoll_type_size(b->type) &&
	       start_b < start_a + a->count * zcoll_type_size(a->type);
}

static int submit_messages(struct zcoll_comm *comm,
			   const struct zcoll_message *m, size_t nr,
			   const struct zcoll_opts *opts)
{
	if (nr > 1)
		return zcoll_batch(comm, m, nr, opts);
	if (m->direction == ZCOLL_SEND)
		return zcoll_send(comm, m->ptr, m->count, m->type, m->peer,
				  m->tag, opts);
	return zcoll_recv(comm, m->ptr, m->count, m->type, m->peer, m->tag,
			  m->envelope, opts);
}

PyObject *call_messages(struct comm *comm, PyObject *const *args, Py_ssize_t nr)
{
	struct zcoll_message messages[2] = { 0 };
	const struct zcoll_opts *opts;
	struct zcoll_opts options;
	struct call room, *call;
	bool both = nr == 9, sends;
	struct wait wait;
	const char *op;
	int err;

	if (nr != 6 && !both)
		return PyErr_Format(PyExc_TypeError, "6 or 9 arguments");
	sends = args[2] == Py_True;
	op = both ? "sendrecv" : sends ? "send" : "recv";
	call = call_begin(comm, op, args[0], &room);
	if (!call)
		return NULL;
	err = call_options(call, args[1], &options, &opts) ||
	      take_message(messages, call,
			   sends || both ? ZCOLL_SEND : ZCOLL_RECV, op,
			   args + 3) ||
	      (both &&
	       take_message(messages + 1, call, ZCOLL_RECV, op, args + 6));
	if (!err && both && overlap(messages, messages + 1))
		err = fail(ValueError, "sendrecv: the buffers overlap");
	if (!err) {
		wait_begin(&wait, comm);
		err = wait_end(&wait, submit_messages(comm->comm, messages,
						      1 + both, opts));
	}
	return call_end(comm, call, err);
}

static int add_name(PyObject *names, const char *name, int number)
{
	PyObject *value = PyLong_FromLong(number);
	int err = value ? PyDict_SetItemString(names, name, value) : -1;

	Py_XDECREF(value);
	return err;
}

int add_calls(PyObject *module)
{
	opcodes = PyDict_New();
	reductions = PyDict_New();
	if (!opcodes || !reductions)
		return -1;
	for (int i = 0; i < NR_OPCODES; i++)
		if (add_name(opcodes, operations[i].name, i))
			return -1;
	for (int i = ZCOLL_SUM; i <= ZCOLL_XOR; i++)
		if (i != ZCOLL_PREMUL_SUM &&
		    add_name(reductions, zcoll_reduction_name(i), i))
			return -1;
	return 0;
}
