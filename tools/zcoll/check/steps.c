// SPDX-License-Identifier: MIT
/* zcoll check: the steps that every path must pass, and their names. */
#include "check.h"

/* Below the largest: one for each protocol. They are not round, so blocks are unaligned. */
static const size_t lesser_sizes[] = { 8, 5004, 70004 };
static const int churned[] = { EXERCISE_SENDRECV, OP_ALLREDUCE };

_Static_assert((ARRAY_SIZE(lesser_sizes) + 1) * 2 * NR_EXERCISES +
			       ARRAY_SIZE(churned) * NR_CHURNS <=
		       MAX_STEPS,
	       "raise MAX_STEPS");

const char *exercise_name(int exercise)
{
	static const char *const names[NR_EXERCISES] = {
		[EXERCISE_SENDRECV] = "sendrecv",
		[EXERCISE_SCAN] = "scan",
		[EXERCISE_EXSCAN] = "exscan",
		[EXERCISE_ALLGATHERV] = "allgatherv",
		[EXERCISE_GATHERV] = "gatherv",
		[EXERCISE_SCATTERV] = "scatterv",
		[EXERCISE_ALLTOALLV] = "alltoallv",
		[EXERCISE_REDUCE_SCATTERV] = "reduce_scatterv",
		[EXERCISE_ROUNDING] = "sums that round",
	};

	return exercise < NR_OPERATIONS ? shapes[exercise].name :
					  names[exercise];
}

static const char *churn_name(enum churn churn)
{
	static const char *const names[NR_CHURNS] = {
		[CHURN_MUNMAP] = "munmap and mmap",
		[CHURN_MAP_FIXED] = "mmap over a part",
		[CHURN_MREMAP] = "mremap",
		[CHURN_DONTNEED] = "MADV_DONTNEED",
		[CHURN_MALLOC] = "free and malloc",
		[CHURN_FORK] = "fork",
		[CHURN_ZCOLL_FREE] = "zcoll_free and zcoll_alloc",
	};

	return names[churn];
}

void describe_step(const struct step *step, char text[TEXT_SIZE])
{
	set_text(text, "%s of %zu bytes on %s memory%s%s",
		 exercise_name(step->exercise), step->bytes,
		 step->library ? "library" : "ordinary",
		 step->churn ? ", with " : "", churn_name(step->churn) ?: "");
}

static void add_size(struct check *check, size_t bytes, bool library)
{
	for (int exercise = 0; exercise < NR_EXERCISES; exercise++)
		if (exercise != OP_BARRIER || bytes == *lesser_sizes)
			check->steps[check->nr_steps++] =
				(struct step){ exercise, bytes, library,
					       CHURN_NONE };
}

/* The steps that most depend on the path come first, in case the time runs out. */
void list_steps(struct check *check)
{
	size_t largest = check->layout.max_bytes;

	add_size(check, largest, false);
	for (int churn = CHURN_NONE + 1; churn < NR_CHURNS; churn++)
		for (size_t i = 0; i < ARRAY_SIZE(churned); i++)
			check->steps[check->nr_steps++] =
				(struct step){ churned[i], largest,
					       churn == CHURN_ZCOLL_FREE,
					       churn };
	add_size(check, largest, true);
	for (int library = 1; library >= 0; library--)
		for (size_t i = 0; i < ARRAY_SIZE(lesser_sizes); i++)
			add_size(check, lesser_sizes[i], library);
}

/* The memory of a timed step, in a word. */
const char *memory_name(const struct step *step)
{
	return step->library ? "library" : step->churn ? "renewed" : "ordinary";
}
