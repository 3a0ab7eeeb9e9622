/* SPDX-License-Identifier: MIT */
/* The stages of a proof. Each gives an error, and a message, for a flaw. */
#ifndef ZCOLL_PLAN_PROOF_H
#define ZCOLL_PLAN_PROOF_H

#include "plan/problem.h"

/* The input and the output are one buffer, and start at these elements of it. */
struct zcoll_overlay {
	size_t in;
	size_t out;
};

/*
 * Of a valid plan: it has no race with its buffers so laid, and reads no input
 * that it has overwritten. So it then does what it does out of place.
 */
int zcoll_steps_check_overlay(const struct zcoll_steps *plan,
			      const struct zcoll_overlay *overlay);

/* Of valid plans: sets @partners[rank][step] to the peer's step, for transfers. */
int zcoll_steps_pair(const struct zcoll_steps *plans, int nr_ranks,
		     uint32_t *const *partners);

#endif /* ZCOLL_PLAN_PROOF_H */
