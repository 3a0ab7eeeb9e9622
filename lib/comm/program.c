// SPDX-License-Identifier: MIT
#include "comm/program.h"

int zcoll_program_check_algorithm(const char *what, const char *name)
{
	return zcoll_error(-EINVAL, "%s: %s is not a planner", what, name);
}

int zcoll_program_create(struct zcoll_comm *comm, struct zcoll_call *call,
			 const char *algorithm, struct zcoll_program **program)
{
	(void)comm;
	(void)call;
	*program = NULL;
	return algorithm ?
		       zcoll_program_check_algorithm("algorithm", algorithm) :
		       0;
}

int zcoll_program_run(struct zcoll_program *program, struct zcoll_comm *comm)
{
	(void)program;
	(void)comm;
	return -EOPNOTSUPP;
}

void zcoll_program_destroy(struct zcoll_program *program)
{
	(void)program;
}
