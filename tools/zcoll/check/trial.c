// SPDX-License-Identifier: MIT
/* zcoll check: takes the workers of one path through their requests, and judges them. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "check.h"

/* Within a node, a path need not carry a block that is shorter. */
#define LEAST_DIRECT_BYTES (32 * KIB)

/* The library's own timeout comes first, since its message names the late rank. */
static double patience(const struct check *check)
{
	return 1.5 * check->options.timeout;
}

static const struct place *place_of(const struct check *check,
				    const struct trial *trial)
{
	return trial->between_nodes ? &check->layout.in_job :
				      &check->layout.in_node;
}

static void ask(const struct check *check, struct trial *trial,
		const struct request *request, struct reply *reply)
{
	child_ask(&trial->child, request, reply, patience(check),
		  &trial->outcome);
}

/* @child is a worker that has not joined. It is started if need be. */
void trial_probe(struct check *check, struct trial *trial, struct child *child)
{
	const struct request request = { REQUEST_PROBE, .path = trial->path };
	struct outcome *outcome = &trial->outcome, ignored;
	struct reply reply;

	if (!child->pid)
		child_start(child, check->module_allowed, outcome);
	child_ask(child, &request, &reply, patience(check), outcome);
	if (outcome->verdict) {
		child_stop(child, 0, trial->notice, &ignored);
	} else if (reply.info.usable) {
		set_text(trial->detail, "%s", reply.info.detail);
	} else {
		outcome->verdict = VERDICT_ABSENT;
		set_text(outcome->reason, "%s", reply.info.detail);
		set_text(outcome->remedy, "%s", reply.info.remedy);
		trial->ranks_without = 1;
	}
	if (job_agree(check, outcome, &reply))
		return;
	set_text(trial->step, "probe");
	job_sum(check, &trial->ranks_without, 1);
}

void trial_start(struct check *check, struct trial *trial)
{
	struct request request = {
		.kind = REQUEST_ID,
		.path = trial->path,
		.place = *place_of(check, trial),
		.timeout_ms = (uint64_t)(check->options.timeout * 1000),
		.max_bytes = check->layout.max_bytes,
	};
	struct reply reply = { 0 };

	set_text(trial->step, "init");
	child_start(&trial->child,
		    check->module_allowed && !trial->without_module,
		    &trial->outcome);
	if (!request.place.rank)
		ask(check, trial, &request, &reply);
	if (!job_agree(check, &trial->outcome, &reply))
		return;
	request.kind = REQUEST_JOIN;
	if (job_ok(check,
		   zcoll_broadcast(trial->between_nodes ? check->comm :
							  check->node,
				   &reply.id, &request.id, sizeof(request.id),
				   ZCOLL_U8, 0, NULL)))
		ask(check, trial, &request, &reply);
	/* A probe cannot tell whether a security module keeps siblings apart. */
	if (trial->path == ZCOLL_PATH_CMA && reply.err == -EOPNOTSUPP) {
		trial->outcome.verdict = VERDICT_ABSENT;
		set_text(trial->outcome.remedy,
			 "let the ranks trace each other, or load the module");
		trial->ranks_without = 1;
	}
	if (!job_agree(check, &trial->outcome, &reply))
		job_sum(check, &trial->ranks_without, 1);
}

/* Whether the trial's path must carry some of the step's data, on some rank. */
static bool must_carry(const struct check *check, const struct trial *trial,
		       const struct step *step)
{
	size_t block = step->bytes;

	if (trial->path == DEFAULT_PATHS ||
	    step->bytes != check->layout.max_bytes ||
	    (trial->path == ZCOLL_PATH_MAP && !step->library))
		return false;
	if (trial->between_nodes || step->exercise == EXERCISE_SENDRECV)
		return true;
	if (step->exercise == OP_ALLREDUCE && trial->path == ZCOLL_PATH_DMA)
		return false;
	block /= check->layout.most_ranks;
	return block >= LEAST_DIRECT_BYTES && (step->exercise == OP_ALLREDUCE ||
					       step->exercise == OP_ALLGATHER ||
					       step->exercise == OP_ALLTOALL);
}

static void note_bypass(struct trial *trial, const struct reply *reply)
{
	char *reason = trial->outcome.reason;

	trial->outcome.verdict = VERDICT_BYPASSED;
	set_text(reason, "the data went another way:");
	for (int path = 0; zcoll_path_name(path); path++)
		if (reply->bytes[path] || path == trial->path)
			zcoll_append(reason, TEXT_SIZE, " %s=%" PRIu64,
				     zcoll_path_name(path), reply->bytes[path]);
}

/* Every rank must take all of its messages by the path, and none by a rival. */
static bool is_bypassed_here(const struct check *check,
			     const struct trial *trial, const struct step *step,
			     const struct reply *reply)
{
	bool takes = trial->between_nodes ? check->layout.from_other_node :
					    check->layout.in_node.ranks > 1;

	if (!must_carry(check, trial, step))
		return false;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		if (is_between_nodes(path) && path != trial->path &&
		    reply->bytes[path])
			return true;
	return takes && step->exercise == EXERCISE_SENDRECV &&
	       reply->bytes[trial->path] < reply->calls * step->bytes;
}

static void judge(const struct check *check, struct trial *trial,
		  const struct trial *reference, const struct reply *reply)
{
	struct outcome *outcome = &trial->outcome;
	int index = trial->steps_passed;

	if (reply->wrong) {
		outcome->verdict = VERDICT_WRONG;
		set_text(outcome->reason, "wrong elements: %" PRIu64,
			 reply->wrong);
	} else if (reference && reference->digests[index] != reply->digest) {
		outcome->verdict = VERDICT_DIFFERENT;
		set_text(outcome->reason, "the bits are not those of %s",
			 reference->name);
	} else if (is_bypassed_here(check, trial, &check->steps[index],
				    reply)) {
		note_bypass(trial, reply);
	}
}

static bool validate_next(struct check *check, struct trial *trial,
			  const struct trial *reference)
{
	const struct step *step = &check->steps[trial->steps_passed];
	const struct request request = { REQUEST_VALIDATE, .step = *step };
	struct reply reply;

	describe_step(step, trial->step);
	ask(check, trial, &request, &reply);
	if (!trial->outcome.verdict)
		judge(check, trial, reference, &reply);
	trial->digests[trial->steps_passed] = reply.digest;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		trial->bytes[path] += reply.bytes[path];
	trial->staged += reply.staged;
	if (!job_agree(check, &trial->outcome, &reply))
		return false;
	if (must_carry(check, trial, step) && !reply.bytes[trial->path]) {
		note_bypass(trial, &reply);
		trial->outcome.rank = -1;
		return false;
	}
	return true;
}

/* @reference has passed every step, or is NULL. No step starts after @until. */
void trial_validate(struct check *check, struct trial *trial,
		    const struct trial *reference, double until)
{
	while (has_passed(trial) && trial->steps_passed < check->nr_steps) {
		if (time_used(check) > until)
			trial->outcome = (struct outcome){
				VERDICT_UNFINISHED, -1, "its time ran out",
				"raise --time-limit, or lower --max-bytes"
			};
		else if (validate_next(check, trial, reference))
			trial->steps_passed++;
	}
	if (has_passed(trial))
		trial->same_bits_as = reference;
	job_sum(check, trial->bytes, ZCOLL_MAX_PATHS);
	job_sum(check, &trial->staged, 1);
}

/* Puts the time of the slowest rank in @most. */
bool trial_time(struct check *check, struct trial *trial,
		const struct step *step, long calls, struct reply *most)
{
	const struct request request = { REQUEST_TIME, .step = *step,
					 .calls = calls };

	describe_step(step, trial->step);
	ask(check, trial, &request, most);
	return job_agree(check, &trial->outcome, most);
}

/* A path that passes must also shut down. Any other's workers are killed. */
void trial_stop(struct check *check, struct trial *trial)
{
	struct reply none = { 0 };
	struct outcome ignored;

	if (has_passed(trial) && !*check->error) {
		set_text(trial->step, "destroy");
		child_stop(&trial->child, patience(check), trial->notice,
			   &trial->outcome);
		job_agree(check, &trial->outcome, &none);
	} else {
		child_stop(&trial->child, 0, trial->notice, &ignored);
	}
	job_pick_text(check, trial->notice);
}
