// SPDX-License-Identifier: MIT
/*
 * Newcomers join a communicator. Each process of a job has a part in a cast: a digit
 * is a founder's rank, and a letter from 'a' is the rank at which it is a newcomer.
 */
#include <ctype.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../harness/each_path.h"
#include "../harness/guest.h"
#include "../harness/host.h"
#include "../harness/net/cluster.h"
#include "../harness/sum.h"

enum event {
	INVITED,
	FRESH,
	FAILED,
	DEAD
};

struct plot {
	const char *cast;
	int nr_founders;
	int size;
	int victim;
	int sends;
	int nr_members;
	bool across;
};

struct shared {
	struct zcoll_id grown, fresh;
	int outcomes[8];
};

/* Once it is positive, the send that brings it to 0 is this process's last. */
static int sends_left;

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);

	if (__atomic_load_n(&sends_left, __ATOMIC_RELAXED) &&
	    !__atomic_sub_fetch(&sends_left, 1, __ATOMIC_RELAXED))
		raise(SIGKILL);
	return sent;
}

static const struct plot *plot_of(const struct rank *r)
{
	return r->arg;
}

static struct shared *shared_of(const struct rank *r)
{
	return r->shared;
}

static bool is_newcomer(const struct rank *r)
{
	return isalpha(plot_of(r)->cast[r->rank]);
}

static int rank_of(const struct rank *r)
{
	return plot_of(r)->cast[r->rank] - (is_newcomer(r) ? 'a' : '0');
}

/* A newcomer has neither its flag nor its paths, except by inheriting them. */
static void found(struct rank *r)
{
	const char size[] = { (char)('0' + plot_of(r)->nr_founders), '\0' };

	setenv("ZCOLL_SIZE", size, 1);
	if (plot_of(r)->across && plot_of(r)->nr_founders > 1)
		cluster_say_spread(r);
	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.flags = ZCOLL_SERIALIZED)));
}

static void replace(struct rank *r, struct zcoll_comm *comm)
{
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = comm;
}

static void lose(struct rank *r, int victim)
{
	struct zcoll_comm *smaller;

	if (zcoll_rank(r->comm) == victim)
		raise(SIGKILL);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	replace(r, smaller);
}

/* The last member makes the id, so the bootstrap's server is not rank 0. */
static const struct zcoll_id *invite(struct rank *r)
{
	if (zcoll_rank(r->comm) != zcoll_size(r->comm) - 1)
		return NULL;
	CHECK_OK(zcoll_grow_id_create(r->comm, &shared_of(r)->grown));
	job_post(r->job, INVITED);
	return &shared_of(r)->grown;
}

static void grow(struct rank *r, const struct zcoll_id *id, int rank)
{
	struct zcoll_comm *larger;

	CHECK_OK(
		zcoll_grow(r->comm, id, rank, plot_of(r)->size, &larger, NULL));
	replace(r, larger);
}

static int join(struct rank *r, unsigned int invitation, int rank)
{
	CHECK(job_await(r->job, INVITED, invitation));
	unsetenv("ZCOLL_PATHS");
	return zcoll_init(&r->comm,
			  ZCOLL_INIT_OPTS(.id = &shared_of(r)->grown,
					  .rank = rank,
					  .nr_ranks = plot_of(r)->size));
}

/* With one rank a node, or as a node's first, a rank takes data by the network. */
static void check_sum(struct rank *r, unsigned int iter)
{
	struct path_mark mark = path_mark(r->comm);

	if (!plot_of(r)->across) {
		allreduce_on_path(r, iter);
		return;
	}
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 64 * KIB, iter);
	CHECK_TCP(&mark, 1);
}

/* These sums are inexact, so they depend on the order of their terms. */
static void compare_with_fresh(struct rank *r)
{
	static double in[4096], grown_sum[4096], fresh_sum[4096];
	struct zcoll_id *id = &shared_of(r)->fresh;
	int rank = zcoll_rank(r->comm);
	struct zcoll_comm *fresh;

	if (rank == 0) {
		CHECK_OK(zcoll_id_create(id));
		job_post(r->job, FRESH);
	}
	CHECK(job_await(r->job, FRESH, 1));
	CHECK_OK(zcoll_init(&fresh,
			    ZCOLL_INIT_OPTS(.id = id, .rank = rank,
					    .nr_ranks = zcoll_size(r->comm))));
	for (size_t i = 0; i < ARRAY_SIZE(in); i++)
		in[i] = (double)(int64_t)mix64(i * 64 + rank);
	for (size_t count = 64; count <= ARRAY_SIZE(in); count *= 64) {
		CHECK_OK(zcoll_allreduce(r->comm, in, grown_sum, count,
					 ZCOLL_F64, ZCOLL_SUM, NULL));
		CHECK_OK(zcoll_allreduce(fresh, in, fresh_sum, count, ZCOLL_F64,
					 ZCOLL_SUM, NULL));
		for (size_t i = 0; i < count; i++)
			CHECK(grown_sum[i] == fresh_sum[i]);
	}
	CHECK_OK(zcoll_destroy(fresh));
}

static void make_group(struct rank *r, int nr)
{
	struct zcoll_comm *members[4], *group;

	for (int i = 0; i < nr; i++)
		members[i] = dup_of(r->comm);
	CHECK_OK(zcoll_round_robin(members, nr, &group));
	for (int i = 0; i < nr; i++)
		CHECK_OK(zcoll_destroy(members[i]));
	replace(r, group);
}

/* The victim, if there is one, dies. Then the newcomers come. */
static void take_newcomers(struct rank *r)
{
	const struct plot *plot = plot_of(r);
	struct zcoll_comm *unused;

	if (is_newcomer(r)) {
		CHECK_OK(join(r, 1, rank_of(r)));
	} else {
		found(r);
		if (plot->nr_members)
			make_group(r, plot->nr_members);
		job_post(r->job, FAILED);
		CHECK(job_await(r->job, FAILED, plot->nr_founders));
		if (plot->victim >= 0)
			lose(r, plot->victim);
		grow(r, invite(r), rank_of(r));
	}
	CHECK_EQ(zcoll_rank(r->comm), rank_of(r));
	CHECK_EQ(zcoll_size(r->comm), plot->size);
	for (int i = 0; i <= plot->nr_members; i++)
		check_sum(r, i);
	if (plot->nr_members) {
		CHECK_EQ(zcoll_round_robin(&r->comm, 1, &unused), -EINVAL);
		CHECK_MESSAGE("is itself a group");
	}
	compare_with_fresh(r);
}

#define PLAY(body_, plot, ...)                                             \
	RUN(.size = strlen((plot).cast), .no_init = true, .body = (body_), \
	    .arg = &(plot), __VA_ARGS__)
#define PLAY_ON(layout, body_, plot, ...)                                \
	RUN_ON(layout, .no_init = true, .body = (body_), .arg = &(plot), \
	       __VA_ARGS__)

TEST_F(path, a_replacement_takes_the_place_of_the_dead)
{
	const struct plot first = { "012a", 3, 3, .victim = 0 };
	const struct plot middle = { "012bd", 3, 4, .victim = 1 };

	PLAY(take_newcomers, first, .paths = variant->name,
	     .killed = RANK_BIT(0));
	PLAY(take_newcomers, middle, .paths = variant->name,
	     .killed = RANK_BIT(1));
}

#ifdef ON_MODULE
#define CYCLES 30
/* The C library keeps the stacks of as many threads as have run at once. */
#define SPARE_MAPPINGS 6
/* That program links libzcoll.so, which has a cache of blocks. */
#define HEAP_IS_EXACT false
#else
#define CYCLES 75
#define SPARE_MAPPINGS 1
#define HEAP_IS_EXACT (!SANITIZED)
#endif

/* The heap's statistics count what malloc() has cached, unless it caches nothing. */
static __attribute__((constructor)) void stop_caching(int argc, char **argv)
{
	if (!HEAP_IS_EXACT || getenv("GLIBC_TUNABLES"))
		return;
	setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
	execv("/proc/self/exe", argv);
}

static int64_t descriptors(void)
{
	return count_entries("/proc/self/fd");
}

static int64_t mappings(void)
{
	return SANITIZED ? 0 : count_lines("/proc/self/maps");
}

static int64_t heap_bytes(void)
{
	return HEAP_IS_EXACT ? (int64_t)mallinfo2().uordblks : 0;
}

static int64_t shared_bytes(void)
{
	return proc_bytes("/proc/self/status", "RssShmem:");
}

static int64_t pinned_bytes(void)
{
	return proc_bytes("/proc/self/status", "VmPin:");
}

static const struct resource {
	const char *name;
	int64_t (*measure)(void);
	int64_t slack;
} resources[] = {
	/* Members may come to be connected by both IPv4 and IPv6. */
	{ "descriptors", descriptors, 1 },
	{ "mappings", mappings, SPARE_MAPPINGS },
	{ "heap", heap_bytes, 4 * KIB },
	{ "shared memory", shared_bytes, 64 * KIB },
	/* One call's buffers stay pinned if malloc() has kept their pages. */
	{ "pinned memory", pinned_bytes, MIB },
};

/*
 * What a rank had of one newcomer may last into the next cycle. So the least use in
 * the last third of the cycles is compared with the most in the first.
 */
static void check_level(const struct resource *resource, const int64_t *uses)
{
	int64_t early = 0, late = INT64_MAX;

	for (int i = 0; i < CYCLES / 3; i++) {
		if (uses[i] > early)
			early = uses[i];
		if (uses[CYCLES - 1 - i] < late)
			late = uses[CYCLES - 1 - i];
	}
	check_context("%s", resource->name);
	CHECK_LE(late, early + resource->slack);
}

/* Process 2 forks a newcomer for each cycle, which is rank 1 until it dies. */
static void supply_newcomers(struct rank *r)
{
	for (int cycle = 1; cycle <= CYCLES; cycle++) {
		pid_t pid = fork();
		int status;

		if (!pid) {
			CHECK_OK(join(r, cycle, 1));
			check_sum(r, cycle);
			job_post(r->job, FAILED);
			CHECK(job_await(r->job, FAILED, 3 * cycle));
			raise(SIGKILL);
		}
		CHECK_EQ(waitpid(pid, &status, 0), pid);
		CHECK(WIFSIGNALED(status));
		job_post(r->job, DEAD);
	}
}

static void cycle_newcomers(struct rank *r)
{
	int64_t uses[ARRAY_SIZE(resources)][CYCLES];

	if (is_newcomer(r)) {
		supply_newcomers(r);
		return;
	}
	found(r);
	for (int cycle = 1; cycle <= CYCLES; cycle++) {
		grow(r, invite(r), 2 * rank_of(r));
		check_sum(r, cycle);
		job_post(r->job, FAILED);
		CHECK(job_await(r->job, DEAD, cycle));
		lose(r, 1);
		CHECK_EQ(zcoll_size(r->comm), 2);
		for (size_t i = 0; i < ARRAY_SIZE(resources); i++)
			uses[i][cycle - 1] = resources[i].measure();
	}
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++)
		check_level(&resources[i], uses[i]);
}

TEST_F(path, cycles_leak_nothing)
{
	const struct plot plot = { "01b", 2, 3 };

	PLAY(cycle_newcomers, plot, .paths = variant->name);
#ifdef ON_MODULE
	check_module_idle();
#endif
}

#ifndef ON_MODULE

TEST(cycles_leak_nothing_across_nodes)
{
	const struct plot plot = { "01b", 2, 3, .across = true };

	CLUSTER();
	PLAY_ON("012", cycle_newcomers, plot);
}

TEST(a_group_grows_into_a_group)
{
	const struct plot plot = { "012c", 3, 3, .victim = 2, .nr_members = 3 };

	PLAY(take_newcomers, plot, .paths = "cma", .killed = RANK_BIT(2));
}

TEST(newcomers_come_on_any_node)
{
	static const struct {
		const char *layout;
		struct plot plot;
	} cases[] = {
		/* One node becomes two. */
		{ "0011", { "01cd", 2, 4, -1, .across = true } },
		{ "01", { "0b", 1, 2, -1, .across = true } },
		/* Rank 0 comes back on a new node. */
		{ "0123", { "012a", 3, 3, 0, .across = true } },
		/* A rank moves to the node of another. */
		{ "00111", { "0123b", 4, 4, 1, .across = true } },
		{ "0122",
		  { "012c", 3, 3, 2, .nr_members = 2, .across = true } },
	};

	CLUSTER();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int victim = cases[i].plot.victim;

		PLAY_ON(cases[i].layout, take_newcomers, cases[i].plot,
			.killed = victim < 0 ? 0 : RANK_BIT(victim));
	}
}

/* The members give up once, and then the newcomer comes with the same id. */
static void come_late(struct rank *r)
{
	const struct plot *plot = plot_of(r);
	int rank = rank_of(r) + (rank_of(r) >= plot->victim);
	struct zcoll_comm *larger;
	const struct zcoll_id *id;

	if (is_newcomer(r)) {
		CHECK(job_await(r->job, FAILED, plot->nr_founders));
		CHECK_OK(join(r, 1, plot->victim));
		check_sum(r, 2);
		return;
	}
	found(r);
	id = invite(r);
	CHECK_EQ(zcoll_grow(
			 r->comm, id, rank, plot->size, &larger,
			 ZCOLL_INIT_OPTS(.timeout_ms =
						 100 + 100 * test_slowdown())),
		 -ETIMEDOUT);
	CHECK_MESSAGE("grow: timed out waiting for rank %d", plot->victim);
	CHECK(!larger);
	check_sum(r, 1);
	job_post(r->job, FAILED);
	grow(r, id, rank);
	check_sum(r, 2);
}

TEST(a_missing_newcomer_is_named)
{
	struct plot plot = { "01a", 2, 3 };

	for (plot.victim = 0; plot.victim < 3; plot.victim += 2)
		PLAY(come_late, plot, .paths = "shm");
	CLUSTER();
	plot.across = true;
	plot.victim = 1;
	PLAY_ON("012", come_late, plot);
}

/* The victim is a process of the job. It dies after a number of sends. */
static void die_midway(struct rank *r)
{
	const struct plot *plot = plot_of(r);
	const struct zcoll_init_opts *opts =
		ZCOLL_INIT_OPTS(.timeout_ms = 300 + 100 * test_slowdown());
	bool member_dies = plot->victim < plot->nr_founders;
	struct zcoll_comm *larger = NULL;
	int err;

	if (!is_newcomer(r))
		found(r);
	job_barrier(r);
	if (r->rank == plot->victim)
		__atomic_store_n(&sends_left, plot->sends, __ATOMIC_RELAXED);
	if (is_newcomer(r)) {
		CHECK(job_await(r->job, INVITED, 1));
		err = zcoll_init(&larger,
				 ZCOLL_INIT_OPTS(.id = &shared_of(r)->grown,
						 .rank = rank_of(r),
						 .nr_ranks = plot->size,
						 .timeout_ms =
							 opts->timeout_ms));
	} else {
		err = zcoll_grow(r->comm, invite(r), rank_of(r), plot->size,
				 &larger, opts);
	}
	if (r->rank == plot->victim)
		raise(SIGKILL);
	CHECK(!err || err == -ECONNRESET || err == -ETIMEDOUT);
	CHECK_EQ(!!larger, !err);
	if (err && !is_newcomer(r) && !member_dies) {
		CHECK_MESSAGE("rank %d", plot->victim);
		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 1);
	}
	shared_of(r)->outcomes[r->rank] = !err;
	job_post(r->job, FAILED);
	CHECK(job_await(r->job, FAILED, r->size - 1));
	/* No rank goes on with a communicator that a member has dropped. */
	for (int member = 0; !err && member < plot->nr_founders; member++)
		CHECK(member == plot->victim || shared_of(r)->outcomes[member]);
	CHECK_OK(zcoll_destroy(larger));
}

TEST(a_newcomer_dies_midway)
{
	struct plot plot = { "01cd", 2, 4, .victim = 3 };

	for (plot.sends = 1; plot.sends <= 4; plot.sends++)
		PLAY(die_midway, plot, .killed = RANK_BIT(3));
	CLUSTER();
	plot.across = true;
	for (plot.sends = 2; plot.sends <= 5; plot.sends++)
		PLAY_ON("0123", die_midway, plot, .killed = RANK_BIT(3));
}

TEST(a_member_dies_midway)
{
	struct plot plot = { "0123e", 4, 5, .victim = 0, .across = true };

	CLUSTER();
	/* The twelfth tells only some of the members that all have succeeded. */
	for (plot.sends = 1; plot.sends <= 13;
	     plot.sends += plot.sends < 11 ? 5 : 1)
		PLAY_ON("01234", die_midway, plot, .killed = RANK_BIT(0));
}

static void inherit_timeout(struct rank *r)
{
	if (is_newcomer(r)) {
		setenv("ZCOLL_TIMEOUT", "1000", 1);
		CHECK(job_await(r->job, INVITED, 1));
		CHECK_EQ(
			zcoll_init(&r->comm,
				   ZCOLL_INIT_OPTS(.id = &shared_of(r)->grown,
						   .rank = 1, .nr_ranks = 2,
						   .flags = ZCOLL_NEVER_SLEEP)),
			-EINVAL);
		CHECK_MESSAGE("the communicator to join has 0x8");
		CHECK_OK(join(r, 1, 1));
		CHECK_EQ(zcoll_barrier(r->comm, NULL), -ETIMEDOUT);
		job_post(r->job, FAILED);
		return;
	}
	setenv("ZCOLL_TIMEOUT", test_slowdown() > 1 ? "2" : "0.5", 1);
	found(r);
	grow(r, invite(r), 0);
	CHECK(job_await(r->job, FAILED, 1));
}

TEST(a_newcomer_inherits_the_timeout)
{
	const struct plot plot = { "0b", 1, 2 };

	PLAY(inherit_timeout, plot);
}

static void refused(struct rank *r, const struct zcoll_id *id, int rank,
		    int size, const char *why)
{
	struct zcoll_comm *larger;

	CHECK_EQ(zcoll_grow(r->comm, id, rank, size, &larger, NULL), -EINVAL);
	CHECK_MESSAGE("%s", why);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

static void make_mistakes(struct rank *r)
{
	struct zcoll_comm *other;
	struct zcoll_id id, *one = r->rank ? NULL : &id;

	CHECK_EQ(zcoll_grow_id_create(NULL, &id), -EINVAL);
	CHECK_EQ(zcoll_grow_id_create(r->comm, NULL), -EINVAL);
	CHECK_OK(zcoll_grow_id_create(r->comm, &id));
	CHECK_EQ(zcoll_grow(r->comm, one, r->rank, 3, &other,
			    ZCOLL_INIT_OPTS(.flags = ZCOLL_SERIALIZED)),
		 -EINVAL);
	refused(r, NULL, r->rank, 3, "no rank has an id");
	refused(r, &id, r->rank, 3, "ranks 0 and 1 have different ids");
	refused(r, one, 1 - r->rank, 3, "members keep their order");
	refused(r, one, 3 * r->rank, 3, "rank 1 asks to be rank 3");
	refused(r, one, r->rank, 3 + r->rank, "disagree on nr_ranks");
	refused(r, one, 0, 1, "nr_ranks is 1, not from 2");
	CHECK_OK(zcoll_id_create(&id));
	refused(r, one, r->rank, 3, "not one that zcoll_grow_id_create made");
	CHECK_OK(zcoll_dup(r->comm, &other,
			   ZCOLL_INIT_OPTS(.flags = ZCOLL_SERIALIZED)));
	CHECK_OK(zcoll_grow_id_create(other, &id));
	refused(r, one, r->rank, 3, "made for another communicator");
	CHECK_OK(zcoll_destroy(other));

	/* With no newcomers it is a copy. */
	CHECK_OK(zcoll_grow_id_create(r->comm, &id));
	CHECK_OK(zcoll_grow(r->comm, one, r->rank, 2, &other, NULL));
	CHECK_ALLREDUCE(other, MEM_MALLOC, 1000, 1);
	CHECK_OK(zcoll_destroy(other));
	job_barrier(r);
	CHECK_OK(zcoll_abort(r->comm));
	CHECK_EQ(zcoll_grow(r->comm, one, r->rank, 3, &other, NULL),
		 -ECANCELED);
}

TEST(mistakes_are_refused_on_all_members)
{
	RUN(.size = 2, .body = make_mistakes);
}

#endif /* ON_MODULE */

TEST_HARNESS_MAIN
