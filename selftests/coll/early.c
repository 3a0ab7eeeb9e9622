// SPDX-License-Identifier: MIT
/* ZCOLL_RETURN_EARLY and its companions: givers go on, and takers still check. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../harness/buffer.h"
#include "../harness/job.h"
#include "../harness/selftest.h"

/* In floats. */
#define LARGEST_SMALL 4096
#define LARGE 100000
#define MOST_RANKS 20

#define GIVERS_DONE 0

static void take_flags(struct rank *r, uint64_t flags)
{
	struct zcoll_comm *comm;

	CHECK_OK(zcoll_dup(r->comm, &comm, ZCOLL_INIT_OPTS(.flags = flags)));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = comm;
}

static int run(void (*body)(struct rank *r), int size, const char *paths)
{
	struct job job = { .size = size, .paths = paths, .body = body };

	return job_run(&job);
}

static struct buffer floats(const struct rank *r, size_t count)
{
	return buffer_alloc(mem_for_path(r->job->paths), count * sizeof(float),
			    0);
}

static bool is_poison(const float *data, size_t count)
{
	const unsigned char *bytes = (const unsigned char *)data;

	for (size_t i = 0; i < count * sizeof(float); i++)
		if (bytes[i] != BUFFER_POISON)
			return false;
	return true;
}

/* Each function makes one call, in which the block of rank i has @counts[i] floats. */
typedef void (*call_fn)(struct rank *r, int root, const size_t *counts,
			unsigned int iter);

static size_t sum_of(const size_t *counts, int nr)
{
	size_t total = 0;

	for (int i = 0; i < nr; i++)
		total += counts[i];
	return total;
}

static bool is_even(const struct rank *r, const size_t *counts)
{
	return sum_of(counts, r->size) == r->size * counts[0];
}

static void broadcast(struct rank *r, int root, const size_t *counts,
		      unsigned int iter)
{
	struct buffer buf = floats(r, counts[0]);

	if (r->rank == root)
		values_fill(buf.data, counts[0], root, iter);
	CHECK_OK(zcoll_broadcast(r->comm, buf.data, buf.data, counts[0],
				 ZCOLL_F32, root, NULL));
	CHECK_VALUES(buf.data, counts[0], root, iter);
	buffer_free(&buf);
}

static void scatter(struct rank *r, int root, const size_t *counts,
		    unsigned int iter)
{
	struct buffer in = floats(r, sum_of(counts, r->size));
	struct buffer out = floats(r, counts[r->rank]);

	for (int i = 0; r->rank == root && i < r->size; i++)
		values_fill((float *)in.data + sum_of(counts, i), counts[i], i,
			    iter);
	if (is_even(r, counts))
		CHECK_OK(zcoll_scatter(r->comm, in.data, out.data, counts[0],
				       ZCOLL_F32, root, NULL));
	else
		CHECK_OK(zcoll_scatterv(r->comm, in.data, counts, NULL,
					out.data, counts[r->rank], ZCOLL_F32,
					root, NULL));
	CHECK_VALUES(out.data, counts[r->rank], r->rank, iter);
	buffer_free(&in);
	buffer_free(&out);
}

static void gather(struct rank *r, int root, const size_t *counts,
		   unsigned int iter)
{
	struct buffer in = floats(r, counts[r->rank]);
	struct buffer out = floats(r, sum_of(counts, r->size));

	values_fill(in.data, counts[r->rank], r->rank, iter);
	if (is_even(r, counts))
		CHECK_OK(zcoll_gather(r->comm, in.data, out.data, counts[0],
				      ZCOLL_F32, root, NULL));
	else
		CHECK_OK(zcoll_gatherv(r->comm, in.data, counts[r->rank],
				       out.data, counts, NULL, ZCOLL_F32, root,
				       NULL));
	for (int i = 0; r->rank == root && i < r->size; i++)
		CHECK_VALUES((float *)out.data + sum_of(counts, i), counts[i],
			     i, iter);
	buffer_free(&in);
	buffer_free(&out);
}

/* Every other call scales inputs that it has made as much smaller. */
static void reduce(struct rank *r, int root, const size_t *counts,
		   unsigned int iter)
{
	struct buffer buf = floats(r, counts[0]);
	float *data = buf.data, scale = (float)(2 << r->rank % 4);

	values_fill(data, counts[0], r->rank, iter);
	for (size_t i = 0; iter % 2 && i < counts[0]; i++)
		data[i] /= scale;
	CHECK_OK(zcoll_reduce(r->comm, data, data, counts[0], ZCOLL_F32,
			      iter % 2 ? ZCOLL_PREMUL_SUM : ZCOLL_SUM, root,
			      iter % 2 ? ZCOLL_OPTS(.scale = &scale) : NULL));
	if (r->rank == root)
		CHECK_SUMS(data, counts[0], r->size, iter);
	buffer_free(&buf);
}

static void scan(struct rank *r, int root, const size_t *counts,
		 unsigned int iter)
{
	struct buffer buf = floats(r, counts[0]);
	int inputs = r->rank + iter % 2;

	values_fill(buf.data, counts[0], r->rank, iter);
	CHECK_OK((iter % 2 ? zcoll_scan : zcoll_exscan)(
		r->comm, buf.data, buf.data, counts[0], ZCOLL_F32, ZCOLL_SUM,
		NULL));
	CHECK_SUMS(buf.data, counts[0], inputs ?: 1, iter);
	buffer_free(&buf);
}

static const call_fn calls[] = { broadcast, scatter, gather, reduce, scan };

/* Uneven blocks have @count floats, a third of that, or none. */
static void make_call(struct rank *r, call_fn call, int root, size_t count,
		      bool uneven, unsigned int iter)
{
	size_t counts[MOST_RANKS] = { 0 };

	for (int i = 0; i < r->size; i++)
		counts[i] = !uneven || i % 3 == 0 ? count :
			    i % 3 == 1		  ? count / 3 :
						    0;
	check_context("call %u, root %d, %zu floats", iter, root, count);
	call(r, root, counts, iter);
}

/* Rank 0 finishes all its calls, and leaves, before the others begin theirs. */
static void gives_and_leaves(struct rank *r)
{
	static const size_t counts[] = { 1, 8, 9, 24, 25, 0, LARGEST_SMALL };
	struct path_mark mark;

	take_flags(r, ZCOLL_RETURN_EARLY);
	mark = path_mark(r->comm);
	if (r->rank)
		CHECK(job_await(r->job, GIVERS_DONE, 1));
	for (unsigned int i = 0; i < 1500; i++) {
		call_fn call = calls[i % ARRAY_SIZE(calls)];

		make_call(r, call, call == gather || call == reduce,
			  counts[i % ARRAY_SIZE(counts)], i % 3 == 0, i);
	}
	CHECK_OK(zcoll_allreduce(r->comm, NULL, NULL, 0, ZCOLL_F32, ZCOLL_SUM,
				 NULL));
	if (r->rank) {
		CHECK_PATH(&mark, ZCOLL_PATH_SHM);
		return;
	}
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, GIVERS_DONE);
}

TEST(giver_needs_no_taker)
{
	ASSERT_EQ(0, run(gives_and_leaves, 2, NULL));
	ASSERT_EQ(0, run(gives_and_leaves, 4, NULL));
}

static void exits_before_slow_giver(struct rank *r)
{
	take_flags(r, ZCOLL_RETURN_EARLY);
	if (r->rank == 2) {
		CHECK(job_await(r->job, GIVERS_DONE, 1));
		sleep_ms(300);
	}
	make_call(r, gather, 0, 100, false, 0);
	if (r->rank == 1) {
		job_post(r->job, GIVERS_DONE);
		_exit(0);
	}
}

TEST(giver_that_has_exited_is_not_missed)
{
	ASSERT_EQ(0, run(exits_before_slow_giver, 3, NULL));
}

static void mixes_calls(struct rank *r)
{
	static const size_t counts[] = {
		0, 1, 30, 700, LARGEST_SMALL, LARGEST_SMALL + 1, LARGE
	};
	uint64_t random = 1;

	take_flags(r, ZCOLL_RETURN_EARLY);
	for (unsigned int i = 0; i < (r->size > 4 ? 60 : 400); i++) {
		random = mix64(random);
		make_call(r, calls[random % ARRAY_SIZE(calls)],
			  (int)(random >> 8 & 0xff) % r->size,
			  counts[(random >> 16) % ARRAY_SIZE(counts)],
			  random >> 32 & 1, i);
		if (!(random >> 40 & 15))
			CHECK_ALLREDUCE(r->comm, MEM_MALLOC, i % 40, i);
	}
}

TEST(calls_of_all_sizes_mix)
{
	ASSERT_EQ(0, run(mixes_calls, 2, NULL));
	ASSERT_EQ(0, run(mixes_calls, 3, "shm"));
	ASSERT_EQ(0, run(mixes_calls, 4, "map"));
	ASSERT_EQ(0, run(mixes_calls, MOST_RANKS, NULL));
}

/* Rank 2 has gone on, and cannot take part in rounds. */
static void gathers_large_and_small(struct rank *r)
{
	const size_t counts[MOST_RANKS] = { 5, LARGE, 7 };
	struct path_mark mark;

	take_flags(r, ZCOLL_RETURN_EARLY);
	mark = path_mark(r->comm);
	if (r->rank < 2)
		CHECK(job_await(r->job, GIVERS_DONE, 1));
	gather(r, 0, counts, 0);
	if (r->rank == 2)
		job_post(r->job, GIVERS_DONE);
	if (!r->rank)
		CHECK_PATH_BUT(&mark, path_by_name(r->job->paths),
			       7 * sizeof(float));
}

TEST(large_block_beside_small_ones_is_read_in_place)
{
	ASSERT_EQ(0, run(gathers_large_and_small, 3, "map"));
	ASSERT_EQ(0, run(gathers_large_and_small, 3, "shm"));
}

static size_t shared_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	size_t kib = 0;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "RssShmem:", 9))
			kib = strtoul(line + 9, NULL, 10);
	fclose(status);
	return kib;
}

static void falls_behind_and_catches_up(struct rank *r)
{
	take_flags(r, ZCOLL_RETURN_EARLY);
	for (unsigned int round = 1; round <= 2; round++) {
		if (r->rank)
			CHECK(job_await(r->job, GIVERS_DONE, round));
		for (unsigned int i = 0; i < 1000; i++)
			make_call(r, broadcast, 0, LARGEST_SMALL, false, i);
		if (!r->rank) {
			CHECK_GE(shared_kib(), 16000);
			job_post(r->job, GIVERS_DONE);
		}
		CHECK_OK(zcoll_barrier(r->comm, NULL));
		make_call(r, broadcast, 0, 1, false, 0);
		if (!r->rank)
			CHECK_LE(shared_kib(), 2000);
	}
}

TEST(overflow_is_given_back)
{
	ASSERT_EQ(0, run(falls_behind_and_catches_up, 2, NULL));
}

/* A call as the last rank makes it; the others make the first of each pair. */
struct variant {
	enum {
		BROADCAST,
		GATHER,
		REDUCE,
		ALLREDUCE
	} op;
	int root;
	size_t count;
	enum zcoll_type type;
};

static void disagrees(struct rank *r)
{
	const struct variant *v =
		(const struct variant *)r->arg + (r->rank == r->size - 1);
	struct buffer in = floats(r, LARGE);
	struct buffer out = floats(r, LARGE * r->size);
	int root = v->root < 0 ? r->size - 1 : v->root, err;

	take_flags(r, ZCOLL_RETURN_EARLY);
	values_fill(in.data, LARGE, r->rank, 0);
	if (v->op == BROADCAST)
		err = zcoll_broadcast(r->comm, in.data, out.data, v->count,
				      v->type, root, NULL);
	else if (v->op == GATHER)
		err = zcoll_gather(r->comm, in.data, out.data, v->count,
				   v->type, root, NULL);
	else if (v->op == REDUCE)
		err = zcoll_reduce(r->comm, in.data, out.data, v->count,
				   v->type, ZCOLL_SUM, root, NULL);
	else
		err = zcoll_allreduce(r->comm, in.data, out.data, v->count,
				      v->type, ZCOLL_SUM, NULL);
	/* The last rank is alone with its call, so it has nothing to take. */
	if (r->rank == r->size - 1 && !(v->op == BROADCAST && v->root < 0))
		CHECK(buffer_untouched(&out));
	/* Whoever waits must find out with no help from a later call. */
	job_barrier(r);
	CHECK_EQ(err ?: zcoll_barrier(r->comm, NULL), -EBADMSG);
	CHECK_MESSAGE("disagree on ");
	job_barrier(r);
}

TEST(disagreement_reaches_every_rank)
{
	static const struct variant pairs[][2] = {
		{ { BROADCAST, 0, 8, ZCOLL_F32 },
		  { BROADCAST, 0, 9, ZCOLL_F32 } },
		{ { BROADCAST, 0, 8, ZCOLL_F32 },
		  { BROADCAST, 0, 8, ZCOLL_I32 } },
		{ { BROADCAST, 0, LARGE, ZCOLL_F32 },
		  { BROADCAST, 0, 8, ZCOLL_F32 } },
		{ { BROADCAST, 0, 8, ZCOLL_F32 },
		  { BROADCAST, -1, 8, ZCOLL_F32 } },
		{ { BROADCAST, -1, 8, ZCOLL_F32 },
		  { BROADCAST, 0, 8, ZCOLL_F32 } },
		{ { BROADCAST, 0, 8, ZCOLL_F32 },
		  { ALLREDUCE, 0, 8, ZCOLL_F32 } },
		{ { ALLREDUCE, 0, 8, ZCOLL_F32 },
		  { BROADCAST, 0, 8, ZCOLL_F32 } },
		{ { ALLREDUCE, 0, 8, ZCOLL_F32 },
		  { ALLREDUCE, 0, 0, ZCOLL_F32 } },
		{ { GATHER, 0, 8, ZCOLL_F32 },
		  { GATHER, 0, LARGE, ZCOLL_F32 } },
		{ { GATHER, 0, 8, ZCOLL_F32 }, { REDUCE, 0, 8, ZCOLL_F32 } },
		{ { REDUCE, 0, 8, ZCOLL_F32 },
		  { REDUCE, 0, LARGE, ZCOLL_F32 } },
		{ { REDUCE, 0, LARGE, ZCOLL_F32 },
		  { REDUCE, 0, 8, ZCOLL_F32 } },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++) {
		struct job job = { .size = i % 2 ? MOST_RANKS : 2,
				   .body = disagrees,
				   .arg = pairs[i / 2] };

		ASSERT_EQ(0, job_run(&job))
		TH_LOG("pair %zu, %d ranks", i / 2, job.size);
	}
}

/* Rank 1 has room for @room floats, and the root gives it @given. */
static void take_other_length(struct rank *r, size_t given, size_t room,
			      bool scatters)
{
	size_t count = r->rank == 1 ? room : given, taken = 0;
	size_t len = count < given ? count : given;
	struct buffer in = floats(r, given * r->size);
	struct buffer out = floats(r, count);
	int err;

	check_context("%zu into %zu, scatter %d", given, room, scatters);
	for (int i = 0; i < r->size; i++)
		values_fill((float *)in.data + i * given, given, i, 0);
	err = (scatters ? zcoll_scatter : zcoll_broadcast)(
		r->comm, in.data, out.data, count, ZCOLL_F32, 0,
		ZCOLL_OPTS(.taken = &taken));
	CHECK_EQ(err, count < given ? -EMSGSIZE : 0);
	CHECK_EQ(taken, len);
	CHECK_VALUES(out.data, len, scatters ? r->rank : 0, 0);
	CHECK(is_poison((float *)out.data + len, count - len));
	buffer_free(&in);
	buffer_free(&out);
}

static void give_other_length(struct rank *r, size_t given, size_t room)
{
	size_t len = room < given ? room : given, taken[3] = { 0 };
	size_t count = r->rank == 1 ? given : room;
	struct buffer in = floats(r, count), out = floats(r, 3 * room);
	float *data = out.data;

	check_context("gather of %zu into %zu", given, room);
	values_fill(in.data, count, r->rank, 0);
	CHECK_EQ(zcoll_gather(r->comm, in.data, data, count, ZCOLL_F32, 0,
			      ZCOLL_OPTS(.taken = taken)),
		 !r->rank && room < given ? -EMSGSIZE : 0);
	if (!r->rank) {
		CHECK(taken[0] == room && taken[1] == len && taken[2] == room);
		CHECK_VALUES(data + room, len, 1, 0);
		CHECK(is_poison(data + room + len, room - len));
		CHECK_VALUES(data + 2 * room, room, 2, 0);
	}
	buffer_free(&in);
	buffer_free(&out);
}

static void other_lengths(struct rank *r)
{
	static const size_t counts[] = { 0, 10, 80, LARGE, 3 * LARGE };

	take_flags(r, ZCOLL_RETURN_EARLY | ZCOLL_ANY_LENGTH);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(counts); j++) {
			take_other_length(r, counts[i], counts[j], false);
			take_other_length(r, counts[i], counts[j], true);
			give_other_length(r, counts[i], counts[j]);
		}
	}
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 5, 0);
}

TEST(lengths_may_differ_if_asked)
{
	ASSERT_EQ(0, run(other_lengths, 3, "shm"));
	ASSERT_EQ(0, run(other_lengths, 3, "map"));
}

/* Blocking calls skip the turn and the fence, and must still follow queued ones. */
static void mixes_with_requests(struct rank *r)
{
	take_flags(r,
		   ZCOLL_RETURN_EARLY | ZCOLL_NEVER_SLEEP | ZCOLL_SERIALIZED);
	for (int64_t i = 0; i < 3000; i++) {
		int64_t sum = i, word = r->rank ? -1 : i;
		struct zcoll_request *request = NULL;

		if (i % 500 == 0 && r->rank == i / 500 % 2)
			sleep_ms(5);
		CHECK_OK(zcoll_allreduce(
			r->comm, &sum, &sum, 1, ZCOLL_I64, ZCOLL_SUM,
			i % 4 == r->rank ? ZCOLL_OPTS(.request = &request) :
					   NULL));
		CHECK_OK(zcoll_broadcast(r->comm, &word, &word, 1, ZCOLL_I64, 0,
					 NULL));
		CHECK_EQ(sum, r->size * i);
		CHECK_EQ(word, i);
		if (request) {
			CHECK_OK(zcoll_wait(request, UINT64_MAX));
			zcoll_request_free(request);
		}
	}
}

TEST(serialized_calls_keep_their_order_with_requests)
{
	ASSERT_EQ(0, job_run(&(struct job){ .size = 2,
					    .body = mixes_with_requests }));
}

static void gives_bad_flags(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_dup(r->comm, &comm, ZCOLL_INIT_OPTS(.flags = 1 << 20)),
		 -EINVAL);
	CHECK_MESSAGE("dup: unknown flags 0x100000");
	CHECK_EQ(zcoll_dup(r->comm, &comm,
			   ZCOLL_INIT_OPTS(.flags = ZCOLL_ANY_LENGTH)),
		 -EINVAL);
	CHECK_MESSAGE("needs ZCOLL_RETURN_EARLY");
	CHECK_EQ(zcoll_dup(r->comm, &comm,
			   ZCOLL_INIT_OPTS(.flags = r->rank ?
							    ZCOLL_RETURN_EARLY :
							    0)),
		 -EPROTO);
	CHECK_MESSAGE("dup: ranks disagree on flags");
}

TEST(flags_are_checked)
{
	ASSERT_EQ(0, run(gives_bad_flags, 2, NULL));
}

static void waits_awake(struct rank *r)
{
	struct rusage before, after;

	take_flags(r, ZCOLL_NEVER_SLEEP);
	if (r->rank)
		sleep_ms(200);
	getrusage(RUSAGE_THREAD, &before);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	getrusage(RUSAGE_THREAD, &after);
	CHECK_EQ(after.ru_nvcsw, before.ru_nvcsw);
}

TEST(rank_can_be_kept_from_sleeping)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "crowded ranks may sleep, and there is one CPU");
	ASSERT_EQ(0, run(waits_awake, 2, NULL));
}

TEST_HARNESS_MAIN
