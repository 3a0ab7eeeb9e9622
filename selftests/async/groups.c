// SPDX-License-Identifier: MIT
/* Round-robin groups. */
#include "../harness/each_path.h"
#include "../harness/sum.h"

#define NR_MEMBERS 3

struct group {
	struct zcoll_comm *members[NR_MEMBERS];
	struct zcoll_comm *comm;
};

static struct group group_make(struct rank *r)
{
	struct group group;

	for (int i = 0; i < NR_MEMBERS; i++)
		group.members[i] = dup_of(r->comm);
	CHECK_OK(zcoll_round_robin(group.members, NR_MEMBERS, &group.comm));
	return group;
}

static void drop_members(struct group *group)
{
	for (int i = 0; i < NR_MEMBERS; i++)
		CHECK_OK(zcoll_destroy(group->members[i]));
}

static void take_turns(struct rank *r)
{
	struct group group = group_make(r);
	struct path_mark mark = path_mark(group.comm);
	struct sum sums[7];

	for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
		sums[i] = sum_make(r, group.comm, SUM_COUNT, i);
		/* Neither a refused call nor blocking moves a rank's turn. */
		if (r->rank)
			CHECK_EQ(sum_call(&sums[i],
					  ZCOLL_OPTS(.algorithm = "no")),
				 -EINVAL);
		if ((i + r->rank) % 2)
			sum_start(&sums[i]);
		else
			CHECK_OK(sum_call(&sums[i], NULL));
	}
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
		sum_finish(&sums[i]);
	for (int i = 0; i < NR_MEMBERS; i++)
		CHECK_EQ(calls_of(group.members[i]), i ? 2 : 3);
	CHECK_PATH(&mark, path_by_name(r->job->paths));

	drop_members(&group);
	CHECK_ALLREDUCE(group.comm, MEM_MALLOC, 8, 0);
	CHECK_OK(zcoll_destroy(group.comm));
}

TEST_F(path, each_operation_goes_to_the_next_member)
{
	RUN(.size = 3, .paths = variant->name, .body = take_turns);
}

/* On one communicator the second could not finish before the first. */
static void overtake(struct rank *r)
{
	struct group group = group_make(r);
	struct sum first = sum_make(r, r->rank ? group.members[0] : group.comm,
				    SUM_COUNT, 1);
	struct sum second = sum_make(r, r->rank ? group.members[1] : group.comm,
				     SUM_COUNT, 2);

	if (!r->rank)
		sum_start(&first);
	sum_start(&second);
	sum_finish(&second);
	if (r->rank)
		sum_start(&first);
	sum_finish(&first);
	drop_members(&group);
	CHECK_OK(zcoll_destroy(group.comm));
}

TEST(operations_run_at_once)
{
	RUN(.size = 2, .body = overtake);
}

static void messages_between_two(struct rank *r)
{
	struct group group = group_make(r);

	drop_members(&group);
	for (int i = 0; i < 5; i++) {
		int value = r->rank ? -1 : i;

		if (r->rank == 0)
			CHECK_OK(zcoll_send(group.comm, &value, 1, ZCOLL_I32, 2,
					    0, NULL));
		/* So the receive comes a turn after its send. */
		CHECK_ALLREDUCE(group.comm, MEM_MALLOC, 8, i);
		if (r->rank == 2) {
			CHECK_OK(zcoll_recv(group.comm, &value, 1, ZCOLL_I32,
					    ZCOLL_ANY_SOURCE, 0, NULL, NULL));
			CHECK_EQ(value, i);
		}
	}
	CHECK_OK(zcoll_shutdown(group.comm, NULL));
	CHECK_OK(zcoll_destroy(group.comm));
}

TEST(messages_match_and_take_no_turn)
{
	RUN(.size = 3, .body = messages_between_two);
}

static void bad_members(struct rank *r)
{
	struct zcoll_comm *members[2] = { r->comm }, *group, *outer;

	CHECK_EQ(zcoll_round_robin(members, 0, &group), -EINVAL);
	CHECK_EQ(zcoll_round_robin(members, 2, &group), -EINVAL);
	for (int reversed = 0; reversed < 2; reversed++) {
		CHECK_OK(zcoll_split(r->comm, reversed ? 0 : r->rank, -r->rank,
				     &members[1], NULL));
		CHECK_EQ(zcoll_round_robin(members, 2, &group), -EINVAL);
		CHECK_MESSAGE("rank %d of 2 in member 0, but rank", r->rank);
		CHECK_OK(zcoll_destroy(members[1]));
	}
	CHECK_OK(zcoll_round_robin(members, 1, &group));
	CHECK_EQ(zcoll_round_robin(&group, 1, &outer), -EINVAL);
	CHECK_OK(zcoll_destroy(group));
}

TEST(members_must_have_the_same_rank_and_size)
{
	RUN(.size = 2, .body = bad_members);
}

static void shrink_the_group(struct rank *r)
{
	struct group group = group_make(r);
	struct zcoll_comm *smaller;

	drop_members(&group);
	job_barrier(r);
	if (r->rank == 1)
		raise(SIGKILL);
	for (int i = 0; i < NR_MEMBERS; i++)
		CHECK_EQ(zcoll_barrier(group.comm, NULL), -ECONNRESET);
	CHECK_OK(zcoll_shrink(group.comm, &smaller, NULL));
	CHECK_OK(zcoll_destroy(group.comm));
	CHECK_EQ(zcoll_size(smaller), 2);
	for (int i = 0; i < 2 * NR_MEMBERS; i++)
		CHECK_ALLREDUCE(smaller, MEM_MALLOC, SUM_COUNT, i);
	CHECK_OK(zcoll_destroy(smaller));
}

TEST(a_group_fails_and_shrinks_as_one)
{
	RUN(.size = 3, .body = shrink_the_group, .killed = RANK_BIT(1));
}

static void fail_one_member(struct rank *r)
{
	struct group group = group_make(r);
	int value;

	drop_members(&group);
	CHECK_OK(zcoll_barrier(group.comm, NULL));
	/* The barrier is on the second member, and the receive on the first. */
	if (r->rank)
		CHECK_EQ(zcoll_recv(group.comm, &value, 1, ZCOLL_I32, 0, 0,
				    NULL, NULL),
			 -ETIMEDOUT);
	else
		CHECK_EQ(zcoll_barrier(group.comm,
				       ZCOLL_OPTS(.timeout_ms = 50)),
			 -ETIMEDOUT);
	CHECK_MESSAGE("barrier #1");
	job_barrier(r);
	CHECK_OK(zcoll_destroy(group.comm));
}

TEST(a_failure_reaches_peers_that_wait_on_another_member)
{
	RUN(.size = 2, .body = fail_one_member);
}

static void start_again(int err, void *request)
{
	zcoll_start(*(struct zcoll_request **)request);
}

/* The callback would keep the request going for ever, and starve any other. */
static void destroy_while_busy(struct rank *r)
{
	struct group group = group_make(r);
	struct zcoll_request *endless, *other;

	if (r->arg)
		drop_members(&group);
	CHECK_OK(zcoll_barrier(group.comm, ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
						      .request = &endless,
						      .done = start_again,
						      .done_arg = &endless)));
	CHECK_OK(zcoll_start(endless));
	CHECK_OK(zcoll_send(r->comm, NULL, 0, ZCOLL_U8, 0, 0,
			    ZCOLL_OPTS(.request = &other)));
	CHECK_OK(zcoll_wait(other, ZCOLL_FOREVER));
	CHECK_OK(zcoll_destroy(group.comm));
	CHECK(zcoll_test(endless) != -EINPROGRESS);
	CHECK_OK(zcoll_request_free(endless));
	CHECK_OK(zcoll_request_free(other));
	if (!r->arg)
		drop_members(&group);
}

TEST(destroy_ends_the_operations_of_the_group)
{
	RUN(.size = 1, .body = destroy_while_busy);
	RUN(.size = 1, .body = destroy_while_busy, .arg = "the last handles");
}

TEST_HARNESS_MAIN
