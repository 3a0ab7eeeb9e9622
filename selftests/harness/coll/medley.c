// SPDX-License-Identifier: MIT
#include "medley.h"

static size_t draw_bytes(uint64_t *random, const struct medley *medley)
{
	size_t most = medley->bytes >>
		      random_below(random, medley->halvings + 1);

	return random_below(random, most + 1);
}

static enum zcoll_reduction draw_reduction(uint64_t *random,
					   enum zcoll_type type)
{
	enum zcoll_reduction reduction;

	do
		reduction = random_below(random, NR_REDUCTIONS);
	while (!ref_suits(type, reduction));
	return reduction;
}

static void run_plain(struct rank *r, const struct medley *medley,
		      uint64_t *random, enum op op)
{
	struct trial trial = {
		.call = { .op = op, .type = random_below(random, NR_TYPES) },
		.placing = ANY_PLACING,
		.any_kind = true,
		.paths = medley->paths,
	};

	trial.call.count =
		draw_bytes(random, medley) / ref_size(trial.call.type);
	trial.call.reduction = draw_reduction(random, trial.call.type);
	trial.call.root = (int)random_below(random, r->size);
	trial.seed = random_below(random, UINT64_MAX);
	trial_run(r->comm, &trial);
}

static void run_form(struct rank *r, const struct medley *medley,
		     uint64_t *random, enum form form)
{
	struct script script = {
		.form = form,
		.type = random_below(random, NR_TYPES),
		.any_kind = true,
		.paths = medley->paths,
	};

	script.reduction = form >= ALLREDUCE ?
				   ZCOLL_USER :
				   draw_reduction(random, script.type);
	script.bytes = 1 + draw_bytes(random, medley) / 2;
	script.items = random_below(random, 9);
	script.seed = random_below(random, UINT64_MAX);
	script_run(r, &script);
}

void medley_run(struct rank *r, const struct medley *medley)
{
	uint64_t random = mix64(medley->seed + r->size);

	for (int round = 0; round < medley->rounds; round++) {
		for (enum op op = 0; op < NR_DATA_OPS; op++)
			run_plain(r, medley, &random, op);
		for (enum form form = 0; form < NR_FORMS; form++)
			run_form(r, medley, &random, form);
		CHECK_OK(zcoll_barrier(r->comm, NULL));
	}
}
