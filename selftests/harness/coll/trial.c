// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fp_mode.h"
#include "../job.h"
#include "reference.h"
#include "trial.h"

/*
 * Data repeats after this many elements, so the reference costs the same for
 * any count. It is prime: no chunk or slice of a buffer is a multiple by design.
 */
#define PERIOD 331

/* In place of a rank: the reduction over all of them. */
#define REDUCED (-1)

enum pick {
	PICK_PLACING,
	PICK_KIND,
	PICK_OFFSET,
	PICK_UNUSED,
	PICK_SCALE
};

/* One rank's side of a trial. @in and @out point into @bufs, or are NULL. */
struct run {
	const struct trial *trial;
	const struct call *call;
	const struct op_shape *shape;
	int rank, size;
	size_t element, block;
	bool has_in, has_out;
	enum placing placing;
	struct buffer bufs[2];
	void *in, *out;
};

uint64_t test_seed(void)
{
	const char *text = getenv("TEST_SEED");
	uint64_t seed = text ? strtoull(text, NULL, 0) :
			       mix64(now_ms() ^ (uint64_t)getpid() << 40);

	printf("# TEST_SEED=%#" PRIx64 "\n", seed);
	return seed;
}

static uint64_t pick(const struct run *run, int rank, enum pick what)
{
	return mix64(mix64(~run->trial->seed + what) + rank);
}

static uint64_t scale_of(const struct run *run, int rank)
{
	return ref_random(ref_scale_type(run->call->type), FLAVOUR_TAME,
			  pick(run, rank, PICK_SCALE));
}

static uint64_t input_at(const struct run *run, int rank, size_t index)
{
	uint64_t column = mix64(run->trial->seed + index % PERIOD);

	return ref_random(run->call->type, column, mix64(column + rank));
}

/* Writes the first period of @source's elements from @first; gives its bytes. */
static size_t period_fill(const struct run *run, void *data, int source,
			  size_t first, size_t count)
{
	uint64_t elements[JOB_MAX_RANKS], scales[JOB_MAX_RANKS];
	const struct call *call = run->call;

	count = count < PERIOD ? count : PERIOD;
	for (int rank = 0; rank < run->size; rank++)
		scales[rank] = scale_of(run, rank);
	for (size_t i = 0; i < count; i++) {
		if (source != REDUCED) {
			ref_store(call->type, data, i,
				  input_at(run, source, first + i));
			continue;
		}
		for (int rank = 0; rank < run->size; rank++)
			elements[rank] = input_at(run, rank, first + i);
		ref_store(call->type, data, i,
			  ref_reduce(call->type, call->reduction, elements,
				     scales, run->size));
	}
	return count * run->element;
}

static void fill(const struct run *run, void *data, size_t count)
{
	size_t done = period_fill(run, data, run->rank, 0, count);
	size_t bytes = count * run->element;

	for (; done < bytes; done *= 2)
		memcpy(data + done, data,
		       done < bytes - done ? done : bytes - done);
}

/* @data holds @count of @source's elements, from element @first of its input. */
static void expect(const struct run *run, const char *what, const void *data,
		   int source, size_t first, size_t count)
{
	enum zcoll_type type = run->call->type;
	uint64_t want[PERIOD];
	size_t period = period_fill(run, want, source, first, count);

	if (!count ||
	    (!memcmp(data, want, period) &&
	     !memcmp(data, data + period, count * run->element - period)))
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t got = ref_load(type, data, i);

		if (got != ref_load(type, want, i % PERIOD))
			FAIL_RANK("%s, from rank %d: [%zu] is %#" PRIx64
				  ", not %#" PRIx64,
				  what, source, i, got,
				  ref_load(type, want, i % PERIOD));
	}
	FAIL_RANK("%s changed after the call returned", what);
}

static enum placing placing_of(const struct run *run, int rank)
{
	if (run->trial->placing != ANY_PLACING)
		return run->trial->placing;
	return pick(run, rank, PICK_PLACING) % ANY_PLACING;
}

static void *allocate(struct run *run, int which, bool wide)
{
	uint64_t offset = pick(run, run->rank, PICK_OFFSET) >> 16 * which;
	enum mem_kind kind = run->trial->kind;

	if (run->trial->any_kind)
		kind = pick(run, run->rank, PICK_KIND) >> which & 1;
	offset = offset & 0x300 ? (offset & 63) / run->element : 0;
	run->bufs[which] = buffer_alloc(kind,
					run->block * (wide ? run->size : 1),
					offset * run->element);
	return run->bufs[which].data;
}

static void lay_out(struct run *run)
{
	const struct op_shape *shape = run->shape;
	bool omit = pick(run, run->rank, PICK_UNUSED) & 1;
	size_t own = run->rank * run->block;

	run->placing = placing_of(run, run->rank);
	if (run->placing == APART || !run->has_in || !run->has_out) {
		run->placing = APART;
		if (run->has_in || !omit)
			run->in = allocate(run, 0, shape->wide_in);
		if (run->has_out || !omit)
			run->out = allocate(run, 1, shape->wide_out);
		return;
	}
	run->in = allocate(run, 0, shape->wide_in || shape->wide_out);
	run->out = run->in;
	if (run->placing == SAME_POINTER || shape->wide_in == shape->wide_out)
		return;
	if (shape->wide_in)
		run->out += own;
	else
		run->in += own;
}

static size_t input_count(const struct run *run)
{
	return run->call->count * (run->shape->wide_in ? run->size : 1);
}

static void fill_input(const struct run *run)
{
	void *data = run->in;

	if (!run->has_in)
		return;
	if (run->in == run->out && run->shape->wide_out && !run->shape->wide_in)
		data += run->rank * run->block;
	fill(run, data, input_count(run));
}

static void check_output(const struct run *run)
{
	const struct op_shape *shape = run->shape;
	size_t count = run->call->count;
	size_t first = shape->wide_in ? run->rank * count : 0;

	if (!run->has_out) {
		CHECK(buffer_untouched(&run->bufs[1]));
	} else if (shape->wide_out) {
		for (int rank = 0; rank < run->size; rank++)
			expect(run, "output", run->out + rank * run->block,
			       rank, first, count);
	} else if (run->call->op != OP_SCATTER || run->in != run->out) {
		expect(run, "output", run->out,
		       shape->reduces ? REDUCED : run->call->root, first,
		       count);
	}
}

static void check_input(const struct run *run)
{
	size_t count = run->call->count;

	if (!run->has_in) {
		CHECK(buffer_untouched(&run->bufs[0]));
	} else if (run->placing == APART || run->call->op == OP_SCATTER) {
		expect(run, "input", run->in, run->rank, 0, input_count(run));
	} else if (run->call->op == OP_REDUCE_SCATTER) {
		for (int rank = 0; rank < run->size; rank++)
			if (rank != (run->in == run->out ? 0 : run->rank))
				expect(run, "input",
				       run->in + rank * run->block, run->rank,
				       rank * count, count);
	}
}

static unsigned int allowed_paths(const struct run *run)
{
	const unsigned int shm = PATH_BIT(ZCOLL_PATH_SHM);
	unsigned int paths = run->trial->paths;
	int in_place = 0;

	if (paths & ACROSS_NODES)
		return paths;
	if (input_count(run) * run->element <= SMALL_BYTES)
		return shm;
	if (run->call->op == OP_REDUCE && run->size > 2)
		return paths | shm;
	if (run->call->op != OP_ALLTOALL)
		return paths;
	for (int rank = 0; rank < run->size; rank++)
		in_place += placing_of(run, rank) != APART;
	if (in_place == run->size)
		return shm;
	return in_place ? paths | shm : paths;
}

static void check_traffic(const struct run *run, const struct path_mark *mark)
{
	uint64_t total = 0, from_all = (run->size - 1) * run->block;
	struct zcoll_stats delta = path_delta(mark);
	unsigned int allowed = allowed_paths(run);
	const struct op_shape *shape = run->shape;

	CHECK_EQ(delta.calls, 1);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++) {
		total += delta.bytes[path];
		if (delta.bytes[path] && !(allowed & PATH_BIT(path)))
			FAIL_RANK("%" PRIu64 " bytes went by %s",
				  delta.bytes[path], zcoll_path_name(path));
	}

	if (allowed & ACROSS_NODES)
		return;
	if (shape->root_in) {
		CHECK_EQ(total, run->has_in ? 0 : run->block);
	} else if (shape->wide_in || shape->wide_out) {
		CHECK_EQ(total, run->has_out ? from_all : 0);
	} else {
		/* How the ranks share a reduction is the library's choice. */
		CHECK_LE(total, from_all);
		if (run->has_out && run->size > 1)
			CHECK_GE(total, run->block);
	}
}

static void describe(const struct run *run)
{
	const struct call *call = run->call;

	check_context(
		"%s of %zu %s, %s, root %d; placing %d, kinds %d and %d, in %p, out %p",
		run->shape->name, call->count, zcoll_type_name(call->type),
		zcoll_reduction_name(call->reduction), call->root, run->placing,
		run->bufs[0].kind, run->bufs[1].kind, run->in, run->out);
}

static void make_call(struct zcoll_comm *comm, const struct run *run)
{
	unsigned long usual = fp_mode_get();
	unsigned long mode = usual |
			     (run->trial->odd_fp_mode ? FP_MODE_ODD : 0);
	uint64_t scale = scale_of(run, run->rank);
	const struct zcoll_opts *scaled = ZCOLL_OPTS(.scale = &scale);
	void *in = run->in, *out = run->out;

	/* Code that runs in place passes one pointer on all ranks. */
	if (placing_of(run, run->rank) == SAME_POINTER) {
		in = run->has_in ? in : out;
		out = run->has_out ? out : in;
	}
	fp_mode_set(mode);
	CHECK_OK(call_run(comm, run->call, in, out,
			  run->call->reduction == ZCOLL_PREMUL_SUM ? scaled :
								     NULL));
	CHECK_EQ(fp_mode_get(), mode);
	fp_mode_set(usual);
}

void trial_run(struct zcoll_comm *comm, const struct trial *trial)
{
	const struct call *call = &trial->call;
	const struct op_shape *shape = &op_shapes[call->op];
	bool is_root = zcoll_rank(comm) == call->root;
	struct path_mark mark = path_mark(comm);
	struct run run = {
		.trial = trial,
		.call = call,
		.shape = shape,
		.rank = zcoll_rank(comm),
		.size = zcoll_size(comm),
		.element = ref_size(call->type),
		.block = call->count * ref_size(call->type),
		.has_in = is_root || !shape->root_in,
		.has_out = is_root || !shape->root_out,
	};

	lay_out(&run);
	describe(&run);
	fill_input(&run);
	make_call(comm, &run);
	check_output(&run);
	check_input(&run);
	check_traffic(&run, &mark);

	/* A peer that still reads after this rank has returned gets junk. */
	for (size_t i = 0; i < ARRAY_SIZE(run.bufs); i++) {
		if (run.bufs[i].base)
			memset(run.bufs[i].data, 0x3c, run.bufs[i].bytes);
		buffer_free(&run.bufs[i]);
	}
	check_context("%s", "");
}
