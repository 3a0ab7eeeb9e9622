// SPDX-License-Identifier: MIT
/*
 * A collective of one's own: each rank adds its neighbours' values to its own,
 * and the line of ranks does not wrap round. Prints, on three ranks:
 *
 *	rank 0: 11
 *	rank 1: 111
 *	rank 2: 110
 */
#include <stdio.h>

#include <zcoll/plan.h>

static int add_steps(struct zcoll_plan *plan, int rank, int size)
{
	const struct zcoll_plan_place in = { .buffer = ZCOLL_PLAN_IN };
	const struct zcoll_plan_place out = { .buffer = ZCOLL_PLAN_OUT };

	zcoll_plan_add(plan,
		       ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_COPY, .count = 1,
				       .to = out, .left = in));
	for (int peer = rank - 1; peer <= rank + 1; peer += 2) {
		if (peer < 0 || peer == size)
			continue;
		/* Sends have a lane of their own, so no fence holds them up. */
		zcoll_plan_add(plan, ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_SEND,
						     .lane = 1, .peer = peer,
						     .count = 1, .left = in));
		/* Both receives write the output: one after the other. */
		zcoll_plan_add(plan,
			       ZCOLL_PLAN_STEP(.action = ZCOLL_PLAN_RECV_REDUCE,
					       .flags = ZCOLL_PLAN_FENCE,
					       .peer = peer, .count = 1,
					       .to = out, .left = out));
	}
	/* It also reports any step that was refused. */
	return zcoll_plan_commit(plan);
}

int main(void)
{
	struct zcoll_plan *plan = NULL;
	struct zcoll_comm *comm;
	float mine = 1, sum;
	int err;

	err = zcoll_init(&comm, NULL);
	if (!err)
		err = zcoll_plan_create(ZCOLL_PLAN_SPEC(.comm = comm,
							.type = ZCOLL_F32,
							.reduction = ZCOLL_SUM),
					&plan);
	if (!err)
		err = add_steps(plan, zcoll_rank(comm), zcoll_size(comm));
	if (!err) {
		for (int i = 0; i < zcoll_rank(comm); i++)
			mine *= 10;
		err = zcoll_plan_run(comm, plan, &mine, 1, &sum, 1, NULL);
	}
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	else
		printf("rank %d: %g\n", zcoll_rank(comm), sum);
	zcoll_plan_destroy(plan);
	zcoll_destroy(comm);
	return err != 0;
}
