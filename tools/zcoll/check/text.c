// SPDX-License-Identifier: MIT
/* zcoll check: the report for people. */
#include <inttypes.h>
#include <stdlib.h>

#include "check.h"
#include "topo/tuning_file.h"

#define NAME_COLUMN 24

static const char *plural(int count)
{
	return count == 1 ? "" : "s";
}

static void print_kind(const struct node_kind *kind)
{
	const struct facts *facts = &kind->facts;

	printf("\n%d node%s\n", kind->nodes, plural(kind->nodes));
	for (int fact = 0; fact < NR_TEXT_FACTS; fact++)
		printf("  %-*s%s\n", NAME_COLUMN, text_fact_names[fact],
		       *facts->texts[fact] ? facts->texts[fact] : "-");
	for (int fact = 0; fact < NR_NUMBER_FACTS; fact++) {
		printf("  %-*s", NAME_COLUMN, number_fact_names[fact]);
		if (facts->numbers[fact] == UINT64_MAX)
			puts("unlimited");
		else
			printf("%" PRIu64 "\n", facts->numbers[fact]);
	}
	if (facts->numbers[FACT_RANKS] > facts->numbers[FACT_CPUS])
		puts("  Ranks share CPUs, so the times say little.");
	else if (facts->numbers[FACT_BOUND_CPUS] == facts->numbers[FACT_CPUS])
		puts("  Ranks are not bound to CPUs, so the times may vary.");
}

static void print_note(const char *label, const char *text)
{
	if (*text)
		printf("  %*s%s%s\n", NAME_COLUMN, "", label, text);
}

static void print_passed(const struct trial *trial)
{
	printf("MiB by path:");
	for (int path = 0; zcoll_path_name(path); path++)
		if (trial->bytes[path])
			printf(" %s=%.1f", zcoll_path_name(path),
			       (double)trial->bytes[path] / MIB);
	if (trial->staged)
		printf(" staged=%.1f", (double)trial->staged / MIB);
	if (trial->same_bits_as)
		printf("; the same bits as %s", trial->same_bits_as->name);
	putchar('\n');
	print_note("", trial->detail);
}

static void print_trial(const struct check *check, const struct trial *trial)
{
	const struct outcome *outcome = &trial->outcome;

	printf("  %-*s%s: ", NAME_COLUMN, trial->name,
	       verdict_name(outcome->verdict));
	if (outcome->verdict == VERDICT_PASSED) {
		print_passed(trial);
	} else if (trial->ranks_without ==
		   (uint64_t)check->layout.in_job.ranks) {
		puts(outcome->reason);
	} else if (outcome->verdict == VERDICT_ABSENT) {
		printf("on %" PRIu64 " of %d ranks; rank %d: %s\n",
		       trial->ranks_without, check->layout.in_job.ranks,
		       outcome->rank, outcome->reason);
	} else if (outcome->verdict == VERDICT_UNFINISHED) {
		printf("%s after %d of %d steps\n", outcome->reason,
		       trial->steps_passed, check->nr_steps);
	} else {
		if (outcome->rank >= 0)
			printf("rank %d: ", outcome->rank);
		puts(outcome->reason);
		print_note("in ", trial->step);
	}
	print_note("to mend: ", outcome->remedy);
	print_note("printed: ", trial->notice);
}

static void print_side(double seconds, unsigned int paths)
{
	char names[64] = "";

	for (int path = 0; zcoll_path_name(path); path++)
		if (paths & BIT(path))
			zcoll_append(names, sizeof(names), "%s%s",
				     *names ? "+" : "", zcoll_path_name(path));
	printf("%12.2f  %-10s", seconds * 1e6, names);
}

static void print_cell(const struct cell *cell, bool paired)
{
	const struct pairing *pairing = &cell->pairing;
	const struct step *step = &cell->step;

	printf("  %-11s%-10s%6s%9.3f", exercise_name(step->exercise),
	       memory_name(step), zcoll_size_text(step->bytes).text,
	       (double)step->bytes / pairing->seconds[0] / 1e9);
	print_side(pairing->seconds[0], cell->paths[0]);
	if (paired) {
		print_side(pairing->seconds[1], cell->paths[1]);
		printf("%6.2fx  %.2f-%.2f", pairing->ratio, pairing->ratio_low,
		       pairing->ratio_high);
	}
	putchar('\n');
}

static void print_comparison(const struct comparison *comparison)
{
	const struct trial *baseline = comparison->sides[1];

	printf("\nTimes %s: %s%s%s\n", scope_name(comparison->sides[0]),
	       comparison->sides[0]->name, baseline ? " against " : "",
	       baseline ? baseline->name : "");
	printf("  %-11s%-10s%6s%9s%12s  %-10s", "operation", "memory", "size",
	       "GB/s", "us", "by");
	if (baseline)
		printf("%12s  %-10s%7s  %s", "against us", "by", "gain",
		       "quartiles");
	putchar('\n');
	for (int i = 0; i < comparison->nr_cells; i++)
		print_cell(&comparison->cells[i], baseline);
	if (comparison->nr_left_out)
		printf("  %d left out, by a failure or the time limit\n",
		       comparison->nr_left_out);
}

static void print_verdict(const struct check *check)
{
	int status = exit_status(check);

	putchar('\n');
	if (*check->error)
		printf("FAILED: the run was cut short: %s\n", check->error);
	for (int i = 0; i < check->nr_trials; i++) {
		const struct trial *trial = &check->trials[i];

		if (has_failed(check, trial))
			printf("FAILED: %s, %s: %s\n", trial->name,
			       scope_name(trial),
			       verdict_name(trial->outcome.verdict));
	}
	if (status == EXIT_UNFINISHED)
		puts("UNFINISHED: no path has failed, but the time ran out");
	else if (!status)
		puts("PASSED");
}

void print_text_report(const struct check *check)
{
	const struct layout *layout = &check->layout;

	printf("zcoll %s check: %d ranks on %d node%s, %d steps a path of up to %s, %.1f s\n",
	       zcoll_version(), layout->in_job.ranks, layout->nodes,
	       plural(layout->nodes), check->nr_steps,
	       zcoll_size_text(layout->max_bytes).text, check->elapsed);
	for (int i = 0; i < check->survey.nr_kinds; i++)
		print_kind(&check->survey.kinds[i]);
	for (int i = 0; i < check->nr_trials; i++) {
		const struct trial *trial = &check->trials[i];

		if (!i || trial->between_nodes != trial[-1].between_nodes)
			printf("\nPaths %s\n", scope_name(trial));
		print_trial(check, trial);
	}
	for (int i = 0; i < check->nr_comparisons; i++)
		print_comparison(&check->comparisons[i]);
	print_verdict(check);
}
