// SPDX-License-Identifier: MIT
/*
 * Rank 1 exits in mid-job, and the others go on. Prints, on three ranks:
 *
 *	step 0: 3 ranks
 *	step 1: 3 ranks
 *	step 2: 2 ranks
 *	step 3: 2 ranks
 */
#include <stdio.h>

#include <zcoll/zcoll.h>

static int recover(struct zcoll_comm **comm, int *step)
{
	struct zcoll_comm *smaller;
	int err = zcoll_shrink(*comm, &smaller, NULL);

	zcoll_destroy(*comm);
	*comm = smaller;
	if (err)
		return err;
	/* Resume from the earliest step that any survivor has yet to finish. */
	return zcoll_allreduce(smaller, step, step, 1, ZCOLL_I32, ZCOLL_MIN,
			       NULL);
}

int main(void)
{
	struct zcoll_comm *comm;
	int err = zcoll_init(&comm, NULL);
	int doomed = zcoll_rank(comm) == 1;

	for (int step = 0; !err && step < 4;) {
		int ranks = 1;

		if (doomed && step == 2)
			return 0;
		if (zcoll_allreduce(comm, &ranks, &ranks, 1, ZCOLL_I32,
				    ZCOLL_SUM, NULL)) {
			err = recover(&comm, &step);
			continue;
		}
		if (zcoll_rank(comm) == 0)
			printf("step %d: %d ranks\n", step, ranks);
		step++;
	}
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	zcoll_destroy(comm);
	return err != 0;
}
