// SPDX-License-Identifier: MIT
/*
 * zcoll check: which trials there are, in which order, and how they share the time.
 *
 * Trials within nodes come first, and then those between nodes. The first of each
 * is the baseline, shm or tcp, whose workers stay so that the others can be timed
 * against them. A trial without the module follows the same one with it, and is
 * timed against that. So a rank has at most three workers.
 */
#include "check.h"

/* Validation matters more than timing, so it may take this many shares of the time. */
#define VALIDATION_SHARES 3

static struct trial *add_trial(struct check *check, int path,
			       bool between_nodes, bool without_module)
{
	struct trial *trial = &check->trials[check->nr_trials++];

	trial->path = path;
	trial->between_nodes = between_nodes;
	trial->without_module = without_module;
	snprintf(trial->name, sizeof(trial->name), "%s%s",
		 path == DEFAULT_PATHS ? "default" : zcoll_path_name(path),
		 without_module ? " without module" : "");
	return trial;
}

static bool has_ranks_for(const struct check *check, bool between_nodes)
{
	return (between_nodes ? check->layout.nodes :
				check->layout.most_ranks) > 1;
}

static void add_path(struct check *check, int path, struct child *prober,
		     bool has_module)
{
	bool between_nodes = is_between_nodes(path);
	struct trial *trial = add_trial(check, path, between_nodes, false);

	trial_probe(check, trial, prober);
	if (has_passed(trial) && !has_ranks_for(check, between_nodes))
		trial->outcome =
			between_nodes ?
				(struct outcome){ VERDICT_SKIPPED, -1,
						  "the job has one node", "" } :
				(struct outcome){ VERDICT_SKIPPED, -1,
						  "no node has two ranks", "" };
	/* Any other path between nodes registers memory, which the module can watch. */
	if (has_passed(trial) && has_module && between_nodes &&
	    path != ZCOLL_PATH_TCP && path != ZCOLL_PATH_RDMA)
		add_trial(check, path, true, true);
}

static void add_scope(struct check *check, bool between_nodes,
		      struct child *prober, bool has_module)
{
	int baseline = between_nodes ? ZCOLL_PATH_TCP : ZCOLL_PATH_SHM;
	unsigned int asked = check->options.paths, paths = 0;

	for (int path = 0; zcoll_path_name(path); path++)
		if (is_between_nodes(path) == between_nodes)
			paths |= BIT(path);
	if (asked)
		paths &= asked;
	if (!paths)
		return;
	add_path(check, baseline, prober, has_module);
	for (int path = 0; paths >> path; path++)
		if (path != baseline && (paths & BIT(path)))
			add_path(check, path, prober, has_module);
	if (asked || !has_ranks_for(check, between_nodes))
		return;
	add_trial(check, DEFAULT_PATHS, between_nodes, false);
	if (has_module)
		add_trial(check, DEFAULT_PATHS, between_nodes, true);
}

static void list_trials(struct check *check)
{
	struct trial module = { .path = ZCOLL_PATH_PIN };
	struct child prober = { 0 };

	trial_probe(check, &module, &prober);
	add_scope(check, false, &prober, has_passed(&module));
	add_scope(check, true, &prober, has_passed(&module));
	child_stop(&prober, 0, module.notice, &module.outcome);
}

/* When @trial must end, if it has @shares of the time left and each later one has one. */
static double end_of_shares(const struct check *check,
			    const struct trial *trial, int shares)
{
	double left = check->options.time_limit - time_used(check);
	int all = shares;

	while (++trial < check->trials + check->nr_trials)
		all += has_passed(trial);
	return time_used(check) + left * shares / all;
}

/**
 * struct progress - within one scope
 * @reference: the first trial to pass validation, whose bits the others must give
 */
struct progress {
	struct trial *baseline;
	const struct trial *reference;
};

static void run_trial(struct check *check, struct trial *trial,
		      struct progress *progress)
{
	double share = end_of_shares(check, trial, 1);
	double until = end_of_shares(check, trial, VALIDATION_SHARES);

	if (!zcoll_rank(check->comm))
		print_error("trying %s, %s", trial->name, scope_name(trial));
	if (time_used(check) <= until)
		trial_start(check, trial);
	trial_validate(check, trial, progress->reference, until);
	if (!has_passed(trial))
		return;
	progress->reference = progress->reference ?: trial;
	if (check->options.no_timing)
		return;
	if (trial->without_module && has_passed(trial - 1))
		compare_trials(check, trial - 1, trial, share);
	else if (trial != progress->baseline && has_passed(progress->baseline))
		compare_trials(check, trial, progress->baseline, share);
	else
		compare_trials(check, trial, NULL, share);
}

/* @end is past the last trial of the scope. */
static void run_scope(struct check *check, struct trial *baseline,
		      const struct trial *end)
{
	struct progress progress = { baseline, NULL };

	if (has_passed(baseline))
		run_trial(check, baseline, &progress);
	if (!has_passed(baseline))
		trial_stop(check, baseline);
	for (struct trial *trial = baseline + 1; trial < end; trial++) {
		bool has_twin = trial + 1 < end && trial[1].without_module;

		if (has_passed(trial))
			run_trial(check, trial, &progress);
		if (!has_twin)
			trial_stop(check, trial);
		if (trial->without_module)
			trial_stop(check, trial - 1);
	}
	trial_stop(check, baseline);
}

void run_trials(struct check *check)
{
	struct trial *start = check->trials, *end = start;

	list_steps(check);
	list_trials(check);
	for (; start < check->trials + check->nr_trials; start = end) {
		while (end < check->trials + check->nr_trials &&
		       end->between_nodes == start->between_nodes)
			end++;
		run_scope(check, start, end);
	}
}
