// SPDX-License-Identifier: MIT
/* The pool of send slots, on a provider that only counts what is pinned. */
#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "transport/rdma/internal.h"

#define NR_USERS 300

static struct user {
	struct zcoll_qp qp;
	struct zcoll_block guards, slots[ZCOLL_NR_SLOTS];
	unsigned int held;
} users[NR_USERS];

static struct zcoll_pool *pool;
static size_t pinned, limit = SIZE_MAX;
static uint64_t now;

static void *count_get(struct zcoll_qp *qp, void *ptr, size_t len)
{
	size_t *mr = pinned + len <= limit ? malloc(sizeof(*mr)) : NULL;

	if (mr)
		pinned += *mr = len;
	return mr;
}

static void count_put(void *mr)
{
	pinned -= *(size_t *)mr;
	free(mr);
}

static const struct zcoll_provider counter = { .area_get = count_get,
					       .area_put = count_put };

/* Returns how many it has. */
static unsigned int take_all(struct user *user)
{
	while (user->held < ZCOLL_NR_SLOTS &&
	       zcoll_pool_take(pool, user->held, &user->slots[user->held]))
		user->held++;
	return user->held;
}

static void return_all(struct user *user)
{
	while (user->held)
		zcoll_pool_return(pool, &user->slots[--user->held]);
}

static bool tick(void)
{
	now += ZCOLL_STUCK_NS;
	return zcoll_pool_tick(pool, &users[0].qp, now);
}

FIXTURE(crowd){};

FIXTURE_SETUP(crowd)
{
	zcoll_rdma_domain.provider = &counter;
	for (int i = 0; i < NR_USERS; i++) {
		pool = zcoll_pool_join(&users[i].qp, &users[i].guards);
		ASSERT_NE(NULL, pool);
		if (i >= ZCOLL_POOL_SLOTS / ZCOLL_NR_SLOTS)
			continue;
		/* The first few never wait for each other. */
		for (int n = 0; n <= i; n++)
			EXPECT_EQ(ZCOLL_NR_SLOTS, take_all(&users[n]));
		for (int n = 0; n <= i; n++)
			return_all(&users[n]);
	}
}

FIXTURE_TEARDOWN(crowd)
{
	for (int i = 0; i < NR_USERS; i++) {
		return_all(&users[i]);
		zcoll_pool_leave(pool, &users[i].guards);
	}
	EXPECT_EQ(0, pinned);
}

TEST_F(crowd, a_user_pins_little_more_than_its_guards)
{
	struct zcoll_guards *guards = users[7].guards.ptr;

	EXPECT_GE(ZCOLL_POOL_SLOTS * ZCOLL_SLOT_BYTES +
			  NR_USERS * (sizeof(*guards) + 64),
		  pinned);
	guards->words[3] = 1;
	zcoll_pool_leave(pool, &users[7].guards);
	zcoll_pool_join(&users[7].qp, &users[7].guards);
	ASSERT_EQ(guards, users[7].guards.ptr);
	EXPECT_EQ(0, guards->words[3]);
}

TEST_F(crowd, busy_users_leave_slots_for_others)
{
	for (int i = 0; i < ZCOLL_POOL_SLOTS / ZCOLL_NR_SLOTS; i++)
		take_all(&users[i]);
	EXPECT_LE(1, take_all(&users[NR_USERS - 1]));
}

TEST_F(crowd, slots_that_move_do_not_make_it_grow)
{
	size_t before = pinned;

	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < NR_USERS; i++) {
			return_all(&users[i]);
			take_all(&users[i]);
		}
		EXPECT_TRUE(tick());
	}
	EXPECT_EQ(before, pinned);
}

/* All but the last user are stopped, and ask first. */
TEST_F(crowd, stopped_users_cannot_keep_one_waiting)
{
	size_t before = pinned;
	int nr_ticks = 0;

	for (;; tick()) {
		for (int i = 0; i < NR_USERS - 1; i++)
			take_all(&users[i]);
		if (take_all(&users[NR_USERS - 1]))
			break;
		ASSERT_GT(2 * (NR_USERS / ZCOLL_NR_SLOTS + 2), nr_ticks++);
	}
	EXPECT_GE(before + NR_USERS * ZCOLL_SLOT_BYTES +
			  ZCOLL_NR_SLOTS * ZCOLL_SLOT_BYTES,
		  pinned);
	for (int i = 0; i < NR_USERS; i++)
		return_all(&users[i]);
	for (int i = 0; i < nr_ticks; i++)
		tick();
	EXPECT_EQ(before, pinned);
}

TEST_F(crowd, at_the_limit_it_goes_on_with_what_it_has)
{
	struct user newcomer = { .qp.device = &newcomer };

	limit = pinned;
	EXPECT_EQ(NULL, zcoll_pool_join(&newcomer.qp, &newcomer.guards));
	for (int i = 0; i < NR_USERS; i++)
		take_all(&users[i]);
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(0, take_all(&users[NR_USERS - 1]));
		EXPECT_TRUE(tick());
	}
	return_all(&users[0]);
	EXPECT_LE(1, take_all(&users[NR_USERS - 1]));
}

TEST_HARNESS_MAIN
