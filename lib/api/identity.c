// SPDX-License-Identifier: MIT
/* Entry points: the names by which a program appears in messages and tools. */
#include "api/check.h"
#include "comm/activity.h"

int zcoll_set_name(struct zcoll_comm *comm, const char *name)
{
	int err = zcoll_check_comm("set_name", comm);

	if (err)
		return err;
	for_each_member(member, comm)
		zcoll_comm_rename(member, name ?: "");
	return 0;
}

int zcoll_set_identity(uint64_t job, int rank, int size)
{
	const struct zcoll_job_place place = { job, rank, size };

	if ((job || rank || size) && (!job || rank < 0 || rank >= size))
		return zcoll_error(
			-EINVAL,
			"set_identity: expected a job that is not 0 and a rank below the size, not rank %d of %d",
			rank, size);
	zcoll_process_init();
	return zcoll_process_identify(&place);
}

void zcoll_set_activity(const char *what)
{
	zcoll_activity_set(what);
}
