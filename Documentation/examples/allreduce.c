// SPDX-License-Identifier: MIT
/*
 * The smallest program. Prints, on three ranks:
 *
 *	rank 0: the sum is 6
 *	rank 1: the sum is 6
 *	rank 2: the sum is 6
 */
#include <stdio.h>

#include <zcoll/zcoll.h>

int main(void)
{
	struct zcoll_comm *comm;
	float mine, sum;
	int err;

	err = zcoll_init(&comm, NULL);
	if (!err) {
		mine = (float)zcoll_rank(comm) + 1;
		err = zcoll_allreduce(comm, &mine, &sum, 1, ZCOLL_F32,
				      ZCOLL_SUM, NULL);
	}
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	else
		printf("rank %d: the sum is %g\n", zcoll_rank(comm), sum);
	zcoll_destroy(comm);
	return err != 0;
}
