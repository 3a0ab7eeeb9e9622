// SPDX-License-Identifier: MIT
/*
 * Fuzzes the module's ioctls, rings, mappings and netlink family from several
 * threads of an unprivileged process. A bystander in another domain must keep its
 * data, intact and secret. It runs for TEST_FUZZ_SECONDS, and until everything
 * has succeeded once. The seed decides each thread's moves, but not their order.
 */
#include <kselftest_harness.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>

#include "fuzz.h"

#define THREADS 3
#define MOVES 150
#define PRIVATE_WORD 0x5ec2e75ec2e75ec2ULL
#define ROUND_SECONDS 120

volatile struct known known[NR_CONTEXTS + 1];
struct score *score;
bool well_behaved;

static const struct move {
	unsigned int weight;
	void (*make)(int context);
} moves[] = {
	{ 100, fuzz_submit }, { 20, fuzz_reap },      { 12, fuzz_region },
	{ 12, fuzz_view },    { 10, fuzz_arena },     { 8, fuzz_register },
	{ 8, fuzz_netlink },  { 6, fuzz_cancel },     { 6, fuzz_scribble },
	{ 5, fuzz_connect },  { 3, fuzz_disconnect }, { 2, fuzz_ring_setup },
	{ 1, fuzz_reopen },   { 1, fuzz_new_domain }, { 1, fuzz_fork },
};

static __thread sigjmp_buf abandon;

static void on_fault(int number, siginfo_t *info, void *unused)
{
	char *address = info->si_addr;

	must(address >= ARENA && address < RING(NR_CONTEXTS));
	siglongjmp(abandon, 1);
}

static void attempt(void (*make)(int context), int context)
{
	if (!sigsetjmp(abandon, false))
		make(context);
}

static void *make_moves(void *seed)
{
	unsigned int total = 0;

	dice_seed((uintptr_t)seed);
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		total += moves[i].weight;
	for (int i = 0; i < MOVES; i++) {
		const struct move *move = moves;

		for (uint64_t roll = below(total); roll >= move->weight; move++)
			roll -= move->weight;
		attempt(move->make, any_context());
		count(&score->moves);
	}
	return NULL;
}

static void search_page(int page)
{
	const volatile uint64_t *words = (void *)(ARENA + page * PAGE);
	uint64_t word = PRIVATE_WORD;

	must(!memmem((const void *)words, PAGE, &word, sizeof(word)));
}

/* It ends by exit or by exec, and perhaps with its threads still at work. */
static _Noreturn void play_round(const struct end *bystander)
{
	struct sigaction action = { .sa_sigaction = on_fault,
				    .sa_flags = SA_SIGINFO | SA_NODEFER };
	pthread_t threads[THREADS];
	bool abrupt = one_in(3);

	close(bystander->rank.fd);
	close(bystander->rank.domain);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	alarm(ROUND_SECONDS);
	become_user(TEST_UID, (one_in(8) ? 1 : 32) * MIB);
	fuzz_arena_open();
	well_behaved = true;
	must(dup2(context_open(), CONTEXT_FD(0)) >= 0);
	fuzz_new_domain(0);
	for (int context = 0; context < NR_CONTEXTS; context++)
		fuzz_reopen(context);
	well_behaved = false;
	for (int i = 0; i < THREADS; i++)
		must(!pthread_create(&threads[i], NULL, make_moves,
				     (void *)dice_next()));
	for (int i = abrupt ? THREADS - 1 : 0; i < THREADS; i++)
		must(!pthread_join(threads[i], NULL));
	for (int page = 0; page < ARENA_PAGES; page++)
		attempt(search_page, page);
	if (one_in(4))
		execl("/bin/true", "true", NULL);
	_exit(0);
}

static bool all_succeeded(void)
{
	for (int i = 0; i < (int)NR_IOCTLS; i++)
		if (!score->ioctls[i])
			return false;
	for (int i = 1; i < NR_OPCODES; i++)
		if (!score->opcodes[i])
			return false;
	return score->dumps;
}

/* The fuzzer is told all but the listener's secret. */
static struct end open_bystander(struct end *friend)
{
	struct end end = end_open();
	struct zcoll_rdma_listen listen = { .size = sizeof(listen),
					    .secret = "unknown" };
	struct zcoll_cqe key;

	for (size_t i = 0; i < END_BYTES / sizeof(uint64_t); i++)
		((uint64_t *)end.buf)[i] = PRIVATE_WORD;
	/* A child that had a copy would find it. */
	must(!madvise(end.buf, END_BYTES, MADV_DONTFORK));
	ends_connect(&end, friend);
	must(!command(end.rank.fd, ZCOLL_IOC_RDMA_LISTEN, &listen));
	key = end_export(&end, 0, PAGE);
	known[NR_CONTEXTS] = (struct known){
		.port = listen.port,
		.connections = { end.connection, end.connection },
		.regions = { { end.place, PAGE }, { end.place, END_BYTES } },
		.key = { key.key, key.result, key.value },
	};
	return end;
}

static void print_score(long rounds)
{
	printf("# %ld rounds, %lu moves, %lu netlink replies\n# commands that succeeded:",
	       rounds, score->moves, score->dumps);
	for (int i = 0; i < (int)NR_IOCTLS; i++)
		printf(" %lu", score->ioctls[i]);
	printf("\n# entries that succeeded:");
	for (int i = 1; i < NR_OPCODES; i++)
		printf(" %lu", score->opcodes[i]);
	printf("\n");
	fflush(stdout);
}

TEST(ioctls_rings_and_netlink)
{
	time_t end = time(NULL) + amount("TEST_FUZZ_SECONDS", 2);
	long long pins = kernel_pins();
	struct end friend = end_open(), bystander = open_bystander(&friend);
	long rounds = 0;

	dice_start();
	score = mmap(NULL, sizeof(*score), PROT_RW, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	ASSERT_NE(MAP_FAILED, score);
	for (; time(NULL) < end || !all_succeeded(); rounds++) {
		uint64_t seed = dice_next();
		pid_t pid = spawn();

		if (!pid) {
			close(friend.rank.fd);
			close(friend.rank.domain);
			dice_seed(seed);
			play_round(&bystander);
		}
		ASSERT_EQ(0, reap(pid)) TH_LOG("in round %ld", rounds);
	}
	print_score(rounds);
	for (size_t i = 0; i < END_BYTES / sizeof(uint64_t); i++)
		must(((uint64_t *)bystander.buf)[i] == PRIVATE_WORD);
	EXPECT_TRUE(ends_talk(&bystander, &friend));
	end_close(&bystander);
	end_close(&friend);
	EXPECT_TRUE(rdma_idle());
	EXPECT_EQ(pins, kernel_pins());
	EXPECT_TRUE(nobody_stuck());
}

TEST_HARNESS_MAIN
