// SPDX-License-Identifier: MIT
/* zcoll tune: times two communicators that differ only in their thresholds. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../bench/common/pattern.h"
#include "tune.h"

struct side {
	struct call call;
	const struct load *load;
	size_t in_count;
	size_t out_count;
};

static _Noreturn void fail(const char *what, const char *why)
{
	print_error("%s: %s", what, why);
	_exit(EXIT_FAILURE);
}

static void check(int err)
{
	if (err)
		fail("a trial failed", zcoll_last_error());
}

struct zcoll_comm *side_open(const struct zcoll_tuning *tuning)
{
	int fd = memfd_create("tuning", MFD_CLOEXEC);
	struct zcoll_comm *comm;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (fd < 0 ||
	    dprintf(fd, "%s %d\n", ZCOLL_TUNING_FORMAT, ZCOLL_TUNING_VERSION) <
		    0 ||
	    !print_thresholds(fd, tuning) || setenv("ZCOLL_TUNING", path, 1))
		fail("cannot make a trial's tuning", strerror(errno));
	check(zcoll_init(&comm, NULL));
	close(fd);
	return comm;
}

void sides_close(struct zcoll_comm *sides[2])
{
	check(zcoll_destroy(sides[0]));
	check(zcoll_destroy(sides[1]));
}

size_t load_bytes(const struct tuner *tuner, const struct load *load)
{
	const struct call call = { .operation = load->operation,
				   .ranks = tuner->ranks };

	return load->block *
	       (load->operation == OP_SEND ? 1 : call_blocks(&call));
}

static int send_and_receive(const struct call *c)
{
	int peer = c->rank ^ 1, err = 0;

	for (int turn = 0; !err && peer < c->ranks && turn < 2; turn++)
		err = turn == c->rank % 2 ?
			      zcoll_send(c->comm, c->in, c->count, c->type,
					 peer, 0, NULL) :
			      zcoll_recv(c->comm, c->out, c->count, c->type,
					 peer, 0, NULL, NULL);
	return err;
}

/* As in an application, the input is new each time and the output is read. */
static double timed_call(struct side *side, int stamp)
{
	const struct call *call = &side->call;
	double start;

	if (side->load->memory == MEMORY_RENEWED && call->in)
		madvise(call->in, side->in_count * sizeof(float),
			MADV_DONTNEED);
	if (call->in)
		pattern_write((float *)call->in, side->in_count, stamp);
	start = now_seconds();
	check(call->operation == OP_SEND ? send_and_receive(call) :
					   repeat_call(call, 1));
	pattern_sum((const float *)call->out, side->out_count);
	return now_seconds() - start;
}

static double run_batch(void *arg, long calls)
{
	struct side *side = arg;
	double seconds = 0;

	/* This call is not counted: it refills the caches after the other side ran. */
	timed_call(side, 0);
	for (long i = 1; i <= calls; i++)
		seconds += timed_call(side, (int)(i % PATTERN_ROW));
	check(zcoll_allreduce(side->call.comm, &seconds, &seconds, 1, ZCOLL_F64,
			      ZCOLL_MAX, NULL));
	return seconds / (double)calls;
}

/* Makes one more call, checks its result, and returns the paths that it took. */
static unsigned int inspect(struct call *call)
{
	struct zcoll_stats before = { .size = sizeof(before) }, after = before;
	uint32_t paths = 0;

	check(zcoll_get_stats(call->comm, &before));
	if (call->operation == OP_SEND) {
		pattern_write((float *)call->in, call->count, call->rank);
		check(send_and_receive(call));
		if ((call->rank ^ 1) < call->ranks &&
		    !pattern_equals((float *)call->out, call->count, 1,
				    call->rank ^ 1))
			fail("a trial failed", "a message was wrong");
	} else {
		prepare_data(call);
		check(repeat_call(call, 1));
		if (count_wrong(call))
			fail("a trial failed", "a result was wrong");
	}
	check(zcoll_get_stats(call->comm, &after));
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		if (after.bytes[path] != before.bytes[path])
			paths |= BIT(path);
	check(zcoll_allreduce(call->comm, &paths, &paths, 1, ZCOLL_U32,
			      ZCOLL_OR, NULL));
	return paths;
}

static char *get_buffer(enum memory memory, size_t bytes)
{
	void *buf;

	if (memory == MEMORY_LIBRARY) {
		check(zcoll_alloc(&buf, bytes));
	} else {
		buf = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (buf == MAP_FAILED)
			fail("out of memory", "lower --max-bytes");
	}
	return memset(buf, 0, bytes);
}

static void put_buffer(enum memory memory, char *buf, size_t bytes)
{
	if (memory == MEMORY_LIBRARY)
		check(zcoll_free(buf));
	else
		munmap(buf, bytes);
}

static struct side side_for(const struct tuner *tuner, const struct load *load,
			    char *in, char *out)
{
	size_t count = load->block / sizeof(float);
	struct side side = {
		.call = { .rank = tuner->rank,
			  .ranks = tuner->ranks,
			  .operation = load->operation,
			  .type = ZCOLL_F32,
			  .reduction = ZCOLL_SUM,
			  .count = count,
			  .in = in,
			  .out = out },
		.load = load,
		.in_count = count,
		.out_count = count,
	};

	if (load->operation == OP_SEND)
		return side;
	place_buffers(&side.call, in, out, load->operation == OP_BROADCAST);
	if (shapes[load->operation].wide_in)
		side.in_count *= tuner->ranks;
	if (shapes[load->operation].wide_out)
		side.out_count *= tuner->ranks;
	return side;
}

struct outcome measure_pair(const struct tuner *tuner,
			    struct zcoll_comm *comms[2],
			    const struct load *load)
{
	size_t bytes = load_bytes(tuner, load);
	char *buffers[2][2];
	struct outcome outcome;
	struct side sides[2];

	/* Each side has its own buffers: one that a side has pinned is pinned for both. */
	for (int i = 0; i < 2; i++) {
		buffers[i][0] = get_buffer(load->memory, bytes);
		buffers[i][1] = get_buffer(load->memory, bytes);
		sides[i] = side_for(tuner, load, buffers[i][0], buffers[i][1]);
		sides[i].call.comm = comms[i];
	}
	outcome.pairing =
		pair_sides(run_batch, &sides[0], &sides[1], tuner->seconds);
	for (int i = 0; i < 2; i++) {
		outcome.paths[i] = inspect(&sides[i].call);
		put_buffer(load->memory, buffers[i][0], bytes);
		put_buffer(load->memory, buffers[i][1], bytes);
	}
	return outcome;
}
