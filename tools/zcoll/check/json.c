// SPDX-License-Identifier: MIT
/* zcoll check: the report as JSON. Documentation/admin/check.md has the format. */
#include <stdlib.h>

#include "../common/json.h"
#include "check.h"

static void add_text_or_null(json_object *to, const char *key, const char *text)
{
	json_add_text(to, key, *text ? text : NULL);
}

static void add_kind(json_object *to, const struct node_kind *kind)
{
	const struct facts *facts = &kind->facts;

	json_add_int(to, "nodes", kind->nodes);
	for (int fact = 0; fact < NR_TEXT_FACTS; fact++)
		add_text_or_null(to, text_fact_names[fact], facts->texts[fact]);
	for (int fact = 0; fact < NR_NUMBER_FACTS; fact++) {
		if (facts->numbers[fact] == UINT64_MAX)
			json_add_null(to, number_fact_names[fact]);
		else
			json_add_uint(to, number_fact_names[fact],
				      facts->numbers[fact]);
	}
}

static void add_trial(json_object *to, const struct check *check,
		      const struct trial *trial)
{
	const struct outcome *outcome = &trial->outcome;
	json_object *bytes;

	json_add_text(to, "name", trial->name);
	json_add_bool(to, "between_nodes", trial->between_nodes);
	json_add_text(to, "result", verdict_name(outcome->verdict));
	json_add_bool(to, "failed", has_failed(check, trial));
	add_text_or_null(to, "detail", trial->detail);
	add_text_or_null(to, "reason", outcome->reason);
	add_text_or_null(to, "remedy", outcome->remedy);
	add_text_or_null(to, "step", outcome->verdict ? trial->step : "");
	if (outcome->verdict && outcome->rank >= 0)
		json_add_int(to, "rank", outcome->rank);
	else
		json_add_null(to, "rank");
	json_add_uint(to, "ranks_without", trial->ranks_without);
	add_text_or_null(to, "printed", trial->notice);
	json_add_int(to, "steps_passed", trial->steps_passed);
	json_add_text(to, "same_bits_as",
		      trial->same_bits_as ? trial->same_bits_as->name : NULL);
	bytes = json_add_object(to, "bytes");
	for (int path = 0; zcoll_path_name(path); path++)
		if (trial->bytes[path])
			json_add_uint(bytes, zcoll_path_name(path),
				      trial->bytes[path]);
	json_add_uint(to, "staged", trial->staged);
}

static void add_paths(json_object *list, unsigned int paths)
{
	for (int path = 0; zcoll_path_name(path); path++)
		if (paths & BIT(path))
			json_add_text(list, NULL, zcoll_path_name(path));
}

static void add_cell(json_object *to, const struct cell *cell, bool paired)
{
	const struct pairing *pairing = &cell->pairing;

	json_add_text(to, "operation", exercise_name(cell->step.exercise));
	json_add_text(to, "memory", memory_name(&cell->step));
	json_add_uint(to, "bytes", cell->step.bytes);
	json_add_int(to, "batches", pairing->pairs);
	json_add_number(to, "us", "%.3f", pairing->seconds[0] * 1e6);
	add_paths(json_add_array(to, "paths"), cell->paths[0]);
	if (!paired)
		return;
	json_add_number(to, "against_us", "%.3f", pairing->seconds[1] * 1e6);
	add_paths(json_add_array(to, "against_paths"), cell->paths[1]);
	json_add_number(to, "gain", "%.3f", pairing->ratio);
	json_add_number(to, "gain_low", "%.3f", pairing->ratio_low);
	json_add_number(to, "gain_high", "%.3f", pairing->ratio_high);
}

static void add_comparison(json_object *to, const struct comparison *comparison)
{
	const struct trial *baseline = comparison->sides[1];
	json_object *cells;

	json_add_text(to, "name", comparison->sides[0]->name);
	json_add_text(to, "against", baseline ? baseline->name : NULL);
	json_add_bool(to, "between_nodes", comparison->sides[0]->between_nodes);
	json_add_int(to, "left_out", comparison->nr_left_out);
	cells = json_add_array(to, "cells");
	for (int i = 0; i < comparison->nr_cells; i++)
		add_cell(json_add_object(cells, NULL), &comparison->cells[i],
			 baseline);
}

void print_json_report(FILE *to, const struct check *check)
{
	json_object *root = json_add_object(NULL, NULL), *list;
	int status = exit_status(check);

	json_add_text(root, "format", "zcoll-check");
	json_add_int(root, "version", REPORT_VERSION);
	json_add_text(root, "zcoll", zcoll_version());
	json_add_text(root, "result",
		      status == EXIT_UNFINISHED ? "unfinished" :
		      status			? "failed" :
						  "passed");
	add_text_or_null(root, "error", check->error);
	json_add_int(root, "ranks", check->layout.in_job.ranks);
	json_add_int(root, "nodes", check->layout.nodes);
	json_add_uint(root, "max_bytes", check->layout.max_bytes);
	json_add_int(root, "steps", check->nr_steps);
	json_add_number(root, "seconds", "%.1f", check->elapsed);
	list = json_add_array(root, "node_kinds");
	for (int i = 0; i < check->survey.nr_kinds; i++)
		add_kind(json_add_object(list, NULL), &check->survey.kinds[i]);
	list = json_add_array(root, "paths");
	for (int i = 0; i < check->nr_trials; i++)
		add_trial(json_add_object(list, NULL), check,
			  &check->trials[i]);
	list = json_add_array(root, "times");
	for (int i = 0; i < check->nr_comparisons; i++)
		add_comparison(json_add_object(list, NULL),
			       &check->comparisons[i]);
	json_print(to, root, JSON_INDENTED);
	putc('\n', to);
}
