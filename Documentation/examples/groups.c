// SPDX-License-Identifier: MIT
/*
 * The even ranks make a round-robin group of a split communicator and one from
 * a root id, and run four allreduces over the two. Prints, on three ranks:
 *
 *	rank 0: 0 2 4 6
 *	rank 2: 0 2 4 6
 */
#include <stdio.h>

#include <zcoll/zcoll.h>

static int same_ranks_by_id(struct zcoll_comm *comm, struct zcoll_comm **result)
{
	struct zcoll_id id = { "" };
	int err = zcoll_rank(comm) ? 0 : zcoll_id_create(&id);

	if (!err)
		err = zcoll_broadcast(comm, &id, &id, sizeof(id), ZCOLL_U8, 0,
				      NULL);
	if (!err)
		err = zcoll_init(result,
				 ZCOLL_INIT_OPTS(.id = &id,
						 .rank = zcoll_rank(comm),
						 .nr_ranks = zcoll_size(comm)));
	return err;
}

static int sum_in_turns(struct zcoll_comm *group, int rank)
{
	struct zcoll_request *requests[4] = { NULL };
	int values[4] = { 0, 1, 2, 3 };
	int err = zcoll_warm_up(group, NULL);

	for (int i = 0; !err && i < 4; i++)
		err = zcoll_allreduce(group, &values[i], &values[i], 1,
				      ZCOLL_I32, ZCOLL_SUM,
				      ZCOLL_OPTS(.request = &requests[i]));
	for (int i = 0; i < 4 && requests[i]; i++) {
		int result = zcoll_wait(requests[i], ZCOLL_FOREVER);

		err = err ? err : result;
		zcoll_request_free(requests[i]);
	}
	if (err)
		return err;
	printf("rank %d: %d %d %d %d\n", rank, values[0], values[1], values[2],
	       values[3]);
	return zcoll_shutdown(group, NULL);
}

int main(void)
{
	struct zcoll_comm *world, *members[2] = { NULL }, *group = NULL;
	int err = zcoll_init(&world, NULL);

	if (!err)
		err = zcoll_split(world,
				  zcoll_rank(world) % 2 ? ZCOLL_NO_COLOR : 0, 0,
				  &members[0], NULL);
	if (!err && members[0])
		err = same_ranks_by_id(members[0], &members[1]);
	if (!err && members[0])
		err = zcoll_round_robin(members, 2, &group);
	if (!err && group)
		err = sum_in_turns(group, zcoll_rank(world));
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	zcoll_destroy(group);
	zcoll_destroy(members[1]);
	zcoll_destroy(members[0]);
	zcoll_destroy(world);
	return err != 0;
}
