// SPDX-License-Identifier: MIT
/* zcoll_alloc() and zcoll_free(), and registration with no module. */
#include <dirent.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/resource.h>

#include "../harness/each_path.h"
#include "../harness/host.h"

#define THREADS 4

static int run_alone(void (*body)(struct rank *r))
{
	struct job job = { .size = 1, .body = body, .no_init = true };

	return job_run(&job);
}

struct piece {
	unsigned char *data;
	size_t bytes;
	unsigned char tag;
};

static struct piece take(size_t bytes, unsigned char tag)
{
	struct piece piece = { .bytes = bytes, .tag = tag };

	CHECK_OK(zcoll_alloc((void **)&piece.data, bytes));
	CHECK(piece.data);
	CHECK_EQ((uintptr_t)piece.data % 64, 0);
	memset(piece.data, tag, bytes);
	return piece;
}

static void give_back(struct piece *piece)
{
	if (!piece->data)
		return;
	CHECK_EQ(piece->data[0], piece->tag);
	CHECK(!memcmp(piece->data, piece->data + 1, piece->bytes - 1));
	CHECK_OK(zcoll_free(piece->data));
	piece->data = NULL;
}

static void every_size(struct rank *r)
{
	struct piece pieces[3 * 24];
	void *none = pieces;

	CHECK_OK(zcoll_alloc(&none, 0));
	CHECK(!none);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		pieces[i] = take(((size_t)2 << i / 3) + i % 3 - 1, i + 1);
	/* Every other one first: a free must spare its neighbours. */
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i += 2)
		give_back(&pieces[i]);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		give_back(&pieces[i]);
}

TEST(sizes_around_each_power_of_two)
{
	ASSERT_EQ(0, run_alone(every_size));
}

static void *churn(void *arg)
{
	uint64_t thread = *(int *)arg, random = thread;
	struct piece pieces[32] = {};

	for (int i = 0; i < 2000; i++) {
		size_t slot;

		random = mix64(random);
		slot = random % ARRAY_SIZE(pieces);
		give_back(&pieces[slot]);
		pieces[slot] = take(1 + (random >> 32) % (2 << i % 17),
				    thread * ARRAY_SIZE(pieces) + slot + 1);
	}
	for (size_t slot = 0; slot < ARRAY_SIZE(pieces); slot++)
		give_back(&pieces[slot]);
	return NULL;
}

static void churn_beside_calls(struct rank *r)
{
	pthread_t threads[THREADS];
	int ids[THREADS];

	for (int i = 0; i < THREADS; i++) {
		ids[i] = i;
		CHECK_OK(pthread_create(&threads[i], NULL, churn, &ids[i]));
	}
	for (int iter = 0; iter < 50; iter++)
		allreduce_on_path(r, iter);
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
}

TEST(threads_allocate_while_calls_run)
{
	struct job job = { .size = 2,
			   .paths = "map",
			   .body = churn_beside_calls };

	ASSERT_EQ(0, job_run(&job));
}

static void reuse(struct rank *r)
{
	struct piece keep = take(1, 1);
	int descriptors = count_entries("/proc/self/fd");
	int64_t before = proc_bytes("/proc/self/status", "VmSize:");

	/* 64 GiB in all, of sizes that differ, so that holes must merge. */
	for (size_t i = 0; i < 4096; i++) {
		void *a, *b;

		CHECK_OK(zcoll_alloc(&a, 7 * MIB + i * 512));
		CHECK_OK(zcoll_alloc(&b, 7 * MIB + i * 512));
		CHECK_OK(zcoll_free(a));
		CHECK_OK(zcoll_free(b));
	}
	CHECK_LE(proc_bytes("/proc/self/status", "VmSize:") - before,
		 1024 * MIB);
	CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
	give_back(&keep);
}

TEST(freed_address_space_is_reused)
{
	ASSERT_EQ(0, run_alone(reuse));
}

/* Memory held by this process's memfds, mapped here or not. */
static int64_t memfd_bytes(void)
{
	DIR *dir = opendir("/proc/self/fd");
	struct dirent *entry;
	int64_t bytes = 0;

	CHECK(dir);
	while ((entry = readdir(dir))) {
		char name[8] = "";
		struct stat file;

		if (readlinkat(dirfd(dir), entry->d_name, name, 7) > 0 &&
		    !strcmp(name, "/memfd:") &&
		    !fstatat(dirfd(dir), entry->d_name, &file, 0))
			bytes += file.st_blocks * 512;
	}
	closedir(dir);
	return bytes;
}

static void release(struct rank *r)
{
	int64_t before = memfd_bytes();
	struct piece piece = take(64 * MIB, 0);

	CHECK_OK(zcoll_allreduce(r->comm, piece.data, piece.data, piece.bytes,
				 ZCOLL_U8, ZCOLL_OR, NULL));
	CHECK_GE(memfd_bytes() - before, 64 * MIB);
	job_barrier(r);
	give_back(&piece);
	job_barrier(r);
	CHECK_LE(memfd_bytes() - before, 8 * MIB * r->size);
	CHECK_LE(proc_bytes("/proc/self/status", "RssShmem:"),
		 8 * MIB * r->size);
	allreduce_on_path(r, 0);
}

TEST(freed_memory_goes_back_to_the_system_though_peers_mapped_it)
{
	struct job job = { .size = 2, .paths = "map", .body = release };

	ASSERT_EQ(0, job_run(&job));
}

/* Makes no call that could do the work for the library. */
static void await_release(int64_t bytes)
{
	for (int64_t start = now_ms(); memfd_bytes() > bytes; sleep_ms(10))
		CHECK_WITHIN(start, 2000);
}

static void outlast_a_peer(struct rank *r)
{
	struct piece piece = take(r->rank == 2 ? 64 * MIB : 1, 1);
	struct zcoll_comm *rest;

	job_barrier(r);
	CHECK_GE(memfd_bytes(), 64 * MIB);
	job_barrier(r);
	if (r->rank == 2)
		raise(SIGKILL);
	CHECK_OK(zcoll_shrink(r->comm, &rest, NULL));
	/* Rank 0 destroys it while rank 1 may still read its block. */
	CHECK(job_await(r->job, 0, r->rank));
	CHECK_OK(zcoll_destroy(r->comm));
	job_post(r->job, 0);
	r->comm = rest;
	await_release(32 * MIB);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	give_back(&piece);
}

TEST(idle_survivors_let_go_of_a_dead_ranks_memory)
{
	struct job job = { .size = 3,
			   .body = outlast_a_peer,
			   .killed = RANK_BIT(2) };

	ASSERT_EQ(0, job_run(&job));
}

static void destroy_first(struct rank *r)
{
	int fds = count_entries("/proc/self/fd");
	struct piece piece = take(r->rank ? 64 * MIB : 1, 1);

	CHECK_OK(zcoll_init(&r->comm, NULL));
	if (r->rank) {
		CHECK(job_await(r->job, 0, 1));
		_exit(0);
	}
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, 0);
	await_release(32 * MIB);
	give_back(&piece);
	while (count_entries("/proc/self/task") > 1)
		sleep_ms(1);
	CHECK_EQ(count_entries("/proc/self/fd"), fds);
}

TEST(memory_of_a_destroyed_communicator_goes_after_the_last_call)
{
	struct job job = { .size = 2, .body = destroy_first, .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

static void bad_requests(struct rank *r)
{
	const size_t absurd[] = { SIZE_MAX, SIZE_MAX - 63, SIZE_MAX - 4 * MIB,
				  SIZE_MAX / 2 + 1, (size_t)1 << 60 };
	void *heap = malloc(64), *ptr;
	struct piece piece;

	CHECK_OK(zcoll_free(NULL));
	CHECK_EQ(zcoll_free(heap), -EINVAL);
	CHECK_EQ(zcoll_alloc(NULL, 64), -EINVAL);

	piece = take(8 * KIB, 7);
	CHECK_EQ(zcoll_free(heap), -EINVAL);
	CHECK_EQ(zcoll_free(&ptr), -EINVAL);
	CHECK_EQ(zcoll_free(piece.data + 1), -EINVAL);
	CHECK_EQ(zcoll_free(piece.data + 4 * KIB), -EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(absurd); i++)
		CHECK_EQ(zcoll_alloc(&ptr, absurd[i]), -ENOMEM);

	CHECK_OK(zcoll_alloc(&ptr, 100));
	CHECK_OK(zcoll_free(ptr));
	CHECK_EQ(zcoll_free(ptr), -EINVAL);
	ptr = piece.data;
	give_back(&piece);
	CHECK_EQ(zcoll_free(ptr), -EINVAL);
	free(heap);
}

TEST(bad_pointers_and_absurd_sizes)
{
	ASSERT_EQ(0, run_alone(bad_requests));
}

static void sum_on_path_map(struct rank *r, struct buffer *buf,
			    unsigned int iter)
{
	struct path_mark mark = path_mark(r->comm);
	size_t count = buf->bytes / sizeof(float);

	values_fill(buf->data, count, r->rank, iter);
	CHECK_OK(zcoll_allreduce(r->comm, buf->data, buf->data, count,
				 ZCOLL_F32, ZCOLL_SUM, NULL));
	CHECK_SUMS(buf->data, count, r->size, iter);
	CHECK_PATH(&mark, ZCOLL_PATH_MAP);
}

static void outlive_communicators(struct rank *r)
{
	struct buffer buf = buffer_alloc(MEM_ZCOLL, MIB, 4);

	for (int iter = 0; iter < 3; iter++) {
		CHECK_OK(zcoll_init(&r->comm, NULL));
		sum_on_path_map(r, &buf, iter);
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = NULL;
		CHECK_SUMS(buf.data, MIB / sizeof(float), r->size, iter);
	}
	buffer_free(&buf);
}

TEST(memory_serves_communicators_made_later_with_no_setting)
{
	struct job job = { .size = 3,
			   .body = outlive_communicators,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

static void grow(struct rank *r)
{
	void *ballast[8];

	/* Untouched, but each pushes the next buffer into a new mapping. */
	for (size_t i = 0; i < ARRAY_SIZE(ballast); i++) {
		size_t bytes = (4 * MIB << i) + r->rank * MIB;
		struct buffer tail = { .bytes = 64 * KIB };

		CHECK_OK(zcoll_alloc(&ballast[i], bytes));
		tail.data = ballast[i] + bytes - tail.bytes;
		sum_on_path_map(r, &tail, i);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ballast); i++)
		CHECK_OK(zcoll_free(ballast[i]));
}

TEST(peers_reach_memory_allocated_after_init)
{
	struct job job = { .size = 3, .body = grow };

	ASSERT_EQ(0, job_run(&job));
}

TEST(grows_under_an_address_space_limit)
{
	struct rlimit limit;
	void *first, *huge, *modest;

	ASSERT_EQ(0, zcoll_alloc(&first, 256 * MIB));
	ASSERT_EQ(0, getrlimit(RLIMIT_AS, &limit));
	limit.rlim_cur = proc_bytes("/proc/self/status", "VmSize:") + 128 * MIB;
	ASSERT_EQ(0, setrlimit(RLIMIT_AS, &limit));
	EXPECT_EQ(-ENOMEM, zcoll_alloc(&huge, 512 * MIB));
	EXPECT_EQ(0, zcoll_alloc(&modest, 32 * MIB));
}

static struct piece take_copy_on_fork(size_t bytes, unsigned char tag)
{
	struct piece piece = { .bytes = bytes, .tag = tag };

	CHECK_OK(zcoll_alloc_flags((void **)&piece.data, bytes,
				   ZCOLL_ALLOC_COPY_ON_FORK));
	memset(piece.data, tag, bytes);
	return piece;
}

static int status_of(pid_t child)
{
	int status;

	CHECK(child > 0);
	CHECK_EQ(waitpid(child, &status, 0), child);
	return status;
}

static void fork_with_copies(struct rank *r)
{
	struct piece shared = take(100, 1), small = take_copy_on_fork(100, 2);
	struct piece large = take_copy_on_fork(MIB, 3);
	struct piece freed = take_copy_on_fork(3 * MIB, 4);
	struct buffer buf = { .bytes = MIB };
	int64_t anonymous = proc_bytes("/proc/self/status", "RssAnon:");
	char *sparse;
	pid_t child;

	CHECK_EQ(zcoll_alloc_flags((void **)&sparse, 64, 2), -EINVAL);
	CHECK_MESSAGE("flags");
	CHECK_OK(zcoll_alloc_flags((void **)&sparse, 256 * MIB,
				   ZCOLL_ALLOC_COPY_ON_FORK));
	sparse[100 * MIB] = 5;
	child = fork();
	if (!child) {
		CHECK(job_await(r->job, 0, r->size));
		CHECK_LE(proc_bytes("/proc/self/status", "RssAnon:"),
			 anonymous + 32 * MIB);
		CHECK_EQ(sparse[100 * MIB], 5);
		sparse[0] = 6;
		memset(shared.data, 7, shared.bytes);
		give_back(&freed);
		give_back(&large);
		memset(small.data, 8, small.bytes);
		CHECK_OK(zcoll_free(small.data));
		CHECK_EQ(zcoll_free(small.data), -EINVAL);
		_exit(0);
	}
	give_back(&freed);
	buf.data = (void *)large.data;
	sum_on_path_map(r, &buf, 1);
	job_post(r->job, 0);
	CHECK_EQ(status_of(child), 0);

	CHECK_SUMS(buf.data, MIB / sizeof(float), r->size, 1);
	CHECK_EQ(sparse[0], 0);
	CHECK_OK(zcoll_free(sparse));
	CHECK_OK(zcoll_free(large.data));
	give_back(&small);
	shared.tag = 7;
	give_back(&shared);
}

TEST(copy_on_fork_memory_is_read_in_place_and_copied_for_a_child)
{
	struct job job = { .size = 2, .body = fork_with_copies };

	ASSERT_EQ(0, job_run(&job));
}

static void expect_fault(pid_t child, unsigned char *data)
{
	int status;

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		signal(SIGSEGV, SIG_DFL);
		*data = 0;
		_exit(0);
	}
	status = status_of(child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void fork_without_a_copy(struct rank *r)
{
	struct piece piece = take_copy_on_fork(MIB, 1);
	struct rlimit old, limit;

	expect_fault(_Fork(), piece.data);
	CHECK_OK(getrlimit(RLIMIT_AS, &old));
	limit = old;
	limit.rlim_cur = proc_bytes("/proc/self/status", "VmSize:") + 4 * MIB;
	CHECK_OK(setrlimit(RLIMIT_AS, &limit));
	expect_fault(fork(), piece.data);
	CHECK_OK(setrlimit(RLIMIT_AS, &old));
	expect_fault(_Fork(), piece.data);
	give_back(&piece);
}

TEST(child_with_no_copy_faults_instead_of_sharing)
{
	struct job job = { .size = 1,
			   .body = fork_without_a_copy,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(1, job_notices(&job, -1));
}

static void register_and_use(struct rank *r)
{
	static const float constant[1024] = { 1 };
	struct buffer buf = floats_for(r, 64 * KIB);
	struct path_mark mark = path_mark(r->comm);

	CHECK_EQ(zcoll_deregister(r->comm, buf.data), -EINVAL);
	CHECK_EQ(zcoll_register(r->comm, NULL, 64), -EINVAL);
	CHECK_EQ(zcoll_register(r->comm, buf.data, SIZE_MAX), -EINVAL);
	CHECK_OK(zcoll_register(r->comm, constant, sizeof(constant)));

	/* It is local, so one rank may do without. */
	for (int i = 0; i < r->rank; i++)
		CHECK_OK(zcoll_register(r->comm, buf.data, buf.bytes));
	values_fill(buf.data, 64 * KIB, r->rank, 0);
	CHECK_OK(zcoll_allreduce(r->comm, buf.data, buf.data, 64 * KIB,
				 ZCOLL_F32, ZCOLL_SUM, NULL));
	CHECK_SUMS(buf.data, 64 * KIB, r->size, 0);
	CHECK_PATH(&mark, path_by_name(r->job->paths));

	CHECK_EQ(zcoll_deregister(r->comm, buf.data + 4), -EINVAL);
	for (int i = 0; i < r->rank; i++)
		CHECK_OK(zcoll_deregister(r->comm, buf.data));
	CHECK_EQ(zcoll_deregister(r->comm, buf.data), -EINVAL);
	buffer_free(&buf);
	/* zcoll_destroy() is left to undo the other one. */
}

TEST_F(path, registration_is_only_a_hint)
{
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .body = register_and_use };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(0, job_notices(&job, -1));
}

static int64_t cpu_ns(void)
{
	struct timespec now;

	CHECK_OK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int64_t cost_of_registering(struct rank *r, char *pool, size_t count)
{
	int64_t start = cpu_ns();

	for (size_t i = 0; i < count; i++)
		CHECK_OK(zcoll_register(r->comm, pool + i, 1));
	for (size_t i = 0; i < count; i++)
		CHECK_OK(zcoll_deregister(r->comm, pool + i));
	return cpu_ns() - start;
}

/* The same calls in one batch and in a hundred; a list would cost 100 times. */
static void register_many(struct rank *r)
{
	static char pool[30000];
	int64_t apart = 0;

	for (int i = 0; i < 100; i++)
		apart += cost_of_registering(r, pool, sizeof(pool) / 100);
	CHECK_LE(cost_of_registering(r, pool, sizeof(pool)), 15 * apart);
	CHECK_EQ(zcoll_deregister(r->comm, pool), -EINVAL);
}

TEST(registrations_do_not_slow_each_other)
{
	struct job job = { .size = 1, .body = register_many };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
