// SPDX-License-Identifier: MIT
/*
 * The last rank exits in mid-job, and a new process takes its place. Here a survivor
 * starts that one; in a real job a scheduler would. Prints, on three ranks:
 *
 *	step 0: 3 ranks
 *	step 1: 3 ranks
 *	rank 2 joins at step 2
 *	step 2: 3 ranks
 *	step 3: 3 ranks
 */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include <zcoll/zcoll.h>

extern char **environ;

#define STEPS 4

/* Other users can read a process's arguments, but not its environment. */
static int start_replacement(const struct zcoll_id *id, int rank, int size)
{
	char rank_text[16], size_text[16];
	char *argv[] = { "replace", rank_text, size_text, NULL };
	pid_t pid;

	snprintf(rank_text, sizeof(rank_text), "%d", rank);
	snprintf(size_text, sizeof(size_text), "%d", size);
	return setenv("JOIN_ID", id->text, 1) ||
	       posix_spawn(&pid, "/proc/self/exe", NULL, NULL, argv, environ);
}

/* Resume from the earliest step that any rank has yet to finish. */
static int agree_on_step(struct zcoll_comm *comm, int *step)
{
	return zcoll_allreduce(comm, step, step, 1, ZCOLL_I32, ZCOLL_MIN, NULL);
}

/* Every survivor asks for its old rank, which leaves the dead one's free. */
static int recover(struct zcoll_comm **comm, int *step)
{
	int rank = zcoll_rank(*comm), size = zcoll_size(*comm);
	struct zcoll_id id, *ours = NULL;
	struct zcoll_comm *smaller;
	int err = zcoll_shrink(*comm, &smaller, NULL);

	zcoll_destroy(*comm);
	*comm = NULL;
	if (!err && zcoll_rank(smaller) == 0) {
		ours = &id;
		err = zcoll_grow_id_create(smaller, &id);
		if (!err)
			err = start_replacement(&id, size - 1, size);
	}
	if (!err)
		err = zcoll_grow(smaller, ours, rank, size, comm, NULL);
	zcoll_destroy(smaller);
	return err ? err : agree_on_step(*comm, step);
}

static int join(struct zcoll_comm **comm, char **argv, int *step)
{
	int rank = (int)strtol(argv[1], NULL, 10);
	int size = (int)strtol(argv[2], NULL, 10);
	const char *text = getenv("JOIN_ID");
	struct zcoll_id id;
	int err;

	snprintf(id.text, sizeof(id.text), "%s", text ? text : "");
	err = zcoll_init(comm, ZCOLL_INIT_OPTS(.id = &id, .rank = rank,
					       .nr_ranks = size));
	*step = STEPS;
	if (!err)
		err = agree_on_step(*comm, step);
	if (!err)
		printf("rank %d joins at step %d\n", rank, *step);
	return err;
}

int main(int argc, char **argv)
{
	struct zcoll_comm *comm;
	int step = 0, newcomer = argc == 3;
	int err = newcomer ? join(&comm, argv, &step) : zcoll_init(&comm, NULL);
	int doomed = !err && !newcomer &&
		     zcoll_rank(comm) == zcoll_size(comm) - 1;

	while (!err && step < STEPS) {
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
	wait(NULL);
	return err != 0;
}
