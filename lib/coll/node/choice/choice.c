// SPDX-License-Identifier: MIT
/* Finds the search that a call belongs to, and times the call; see choice.h. */
#include "base/clock.h"
#include "coll/node/choice/choice.h"
#include "coll/node/round.h"
#include "topo/choice_text.h"

#define NR_CLASSES 32

#ifdef __x86_64__
#define STAGE_OPTIONS ZCOLL_STAGE_OPTIONS

/*
 * It writes whole cache lines without reading them first. memcpy() uses it only on
 * some CPUs, and at some sizes.
 */
static void copy_string(void *out, const void *in, size_t bytes)
{
	__asm__ volatile("rep movsb"
			 : "+D"(out), "+S"(in), "+c"(bytes)
			 :
			 : "memory");
}
#else
#define STAGE_OPTIONS (ZCOLL_STAGE_OPTIONS & ~BIT(ZCOLL_STAGE_STRING))
#define copy_string NULL
#endif

/* The searches for ordinary and library memory, and which the last call was for. */
struct zcoll_kinds {
	struct zcoll_trial trials[2];
	bool in_library;
};

/**
 * struct zcoll_choices - a node's searches; in the arena, so that tools see @records
 * @records: two for each of @kinds
 * @index: by opcode and class of size, the place in @kinds plus one; or 0
 * @stage: the way to write a stage that the last search chose, for calls with none
 * @pending: a timing that still lacks the gap after its call, or NULL
 * @pending_size: &zcoll_choice.size of that call
 * @ended: when that call ended
 * @kinds: set up when they are first used
 */
struct zcoll_choices {
	struct zcoll_choice_record records[ZCOLL_MAX_CHOICES];
	uint8_t index[ZCOLL_NR_OPCODES][NR_CLASSES];
	unsigned int stage;
	struct zcoll_timing *pending;
	unsigned int pending_size;
	uint64_t ended;
	struct zcoll_kinds kinds[ZCOLL_MAX_CHOICES / 2];
};

static int create(struct zcoll_node *node)
{
	size_t from = offsetof(struct zcoll_choices, index);
	void *memory;
	int err = zcoll_arena_alloc(sizeof(*node->choices), &memory);

	if (err)
		return zcoll_node_fail_call(node, err, "rank %d: %s",
					    node->outer_rank,
					    zcoll_last_error());
	memset((char *)memory + from, 0,
	       offsetof(struct zcoll_choices, kinds) - from);
	node->choices = memory;
	node->mine->comm_record.choices = zcoll_arena_offset(memory);
	return 0;
}

/* The options that a tuning file or ZCOLL_PATHS has taken out of the search. */
static unsigned int fixed_options(const struct zcoll_node *node,
				  const struct zcoll_call *call,
				  bool in_library)
{
	unsigned int inputs = in_library ? ZCOLL_FIXED_LIBRARY :
					   ZCOLL_FIXED_ORDINARY;

	if (call->signature.opcode == ZCOLL_OP_BROADCAST)
		inputs |= ZCOLL_FIXED_BROADCAST;
	return (node->fixed & ZCOLL_ALL_OPTIONS) |
	       (node->fixed & inputs ? ZCOLL_INPUT_OPTIONS : 0);
}

/* Returns NULL once the table is full, which it then is on all ranks. */
static struct zcoll_kinds *
find(struct zcoll_node *node, const struct zcoll_call *call, unsigned int class)
{
	struct zcoll_choices *choices = node->choices;
	uint8_t *index = &choices->index[call->signature.opcode][class];
	uint32_t *nr = &node->mine->comm_record.nr_choices;
	struct zcoll_kinds *kinds;

	if (likely(*index))
		return &choices->kinds[*index - 1];
	if (*nr == ZCOLL_MAX_CHOICES)
		return NULL;
	kinds = &choices->kinds[*nr / 2];
	kinds->in_library = false;
	for (int in_library = 0; in_library < 2; in_library++) {
		struct zcoll_choice_record *record =
			&choices->records[*nr + in_library];

		*record = (struct zcoll_choice_record){
			.opcode = call->signature.opcode,
			.size_log2 = class,
			.in_library = in_library,
			.fixed = fixed_options(node, call, in_library),
		};
		zcoll_trial_init(&kinds->trials[in_library], record);
	}
	store_release(nr, *nr + 2);
	*index = *nr / 2;
	return kinds;
}

/* A time, as it would be for the least size of the call's class. */
static uint32_t scaled(uint64_t ns, unsigned int size)
{
	return min_size(ns * 1024 / size, UINT32_MAX);
}

static bool is_in_library(const struct zcoll_buf *buf)
{
	uint64_t address;

	return !buf->len || zcoll_arena_find(buf->ptr, 1, &address);
}

int zcoll_choice_begin(struct zcoll_choice *choice, struct zcoll_node *node,
		       const struct zcoll_call *call)
{
	struct zcoll_choices *choices = node->choices;
	unsigned int class = 63 - __builtin_clzll(call->block | 1);
	struct zcoll_report *report = &choice->report;
	struct zcoll_trial *trial;
	struct zcoll_comparison costs;
	uint64_t now = 0;

	*choice = (struct zcoll_choice){ .options = choices ? choices->stage :
							      0 };
	if (choices && choices->pending) {
		now = now_ns();
		zcoll_timing_add_gap(choices->pending,
				     scaled(now - choices->ended,
					    choices->pending_size));
		choices->pending = NULL;
	}
	/* The ranks of an uneven call have no size in common. */
	if ((node->fixed & ZCOLL_ALL_OPTIONS) == ZCOLL_ALL_OPTIONS ||
	    !call->block || class >= NR_CLASSES)
		return 0;
	if (unlikely(!choices) && create(node))
		return zcoll_node_error(node);
	choice->kinds = find(node, call, class);
	if (!choice->kinds)
		return 0;

	trial = &choice->kinds->trials[choice->kinds->in_library];
	costs = zcoll_trial_report(trial);
	choice->options = zcoll_trial_options(trial);
	*report = (struct zcoll_report){
		.options = choice->options & ~ZCOLL_INPUT_OPTIONS,
		.with = min_size(costs.with, UINT32_MAX),
		.without = min_size(costs.without, UINT32_MAX),
		.in_library = is_in_library(&call->in),
	};
	if (call->in.len && report->in_library != choice->kinds->in_library)
		choice->options =
			(choice->options & ~ZCOLL_INPUT_OPTIONS) |
			(choice->kinds->trials[report->in_library].chosen &
			 ZCOLL_INPUT_OPTIONS);
	choice->size = call->block * 1024 >> class;
	if (zcoll_trial_timing(trial))
		choice->began = now ?: now_ns();
	return 0;
}

static void note_inputs(struct zcoll_choice *choice, bool staged, bool direct)
{
	struct zcoll_outcome *outcome = &choice->outcome;

	outcome->offered |= ZCOLL_INPUT_OPTIONS;
	if (direct)
		outcome->ran |= BIT(ZCOLL_INPUT_DIRECT);
	if (!staged) {
		outcome->offered &= ~ZCOLL_WINDOW_OPTIONS;
		outcome->ran &= ~ZCOLL_WINDOW_OPTIONS;
		return;
	}
	outcome->ran |= BIT(ZCOLL_INPUT_STAGED) |
			(choice->options & ZCOLL_STAGE_OPTIONS ?:
				 BIT(ZCOLL_STAGE_MEMCPY));
	outcome->offered |= STAGE_OPTIONS;
}

/* Ranks with different windows would read wrong data, so a fault of ours must show. */
int zcoll_choice_agree(struct zcoll_choice *choice, struct zcoll_node *node,
		       bool staged, bool direct)
{
	if (!choice->kinds)
		return 0;
	note_inputs(choice, staged, direct);
	choice->in_library = true;
	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_report *report =
			&zcoll_slot_of(node, rank)->report;

		if (report->options != (choice->options & ~ZCOLL_INPUT_OPTIONS))
			return zcoll_node_fail_call(
				node, -EPROTO,
				"rank %d and rank %d have chosen different options; ZCOLL_AUTOTUNE=0 avoids this fault of zcoll",
				node->outer_rank, zcoll_outer_rank(node, rank));
		choice->in_library &= report->in_library;
		choice->sums.with += report->with;
		choice->sums.without += report->without;
	}
	return 0;
}

void zcoll_choice_end(const struct zcoll_choice *choice,
		      struct zcoll_node *node)
{
	struct zcoll_choices *choices = node->choices;
	struct zcoll_kinds *kinds = choice->kinds;
	struct zcoll_trial *trial;

	if (!kinds)
		return;
	if (kinds->in_library != choice->in_library) {
		kinds->in_library = choice->in_library;
		return;
	}
	trial = &kinds->trials[kinds->in_library];
	if (choice->began) {
		choices->ended = now_ns();
		choices->pending = zcoll_trial_timing(trial);
		choices->pending_size = choice->size;
		zcoll_timing_add_call(choices->pending,
				      scaled(choices->ended - choice->began,
					     choice->size));
	}
	zcoll_trial_advance(trial, choice->outcome, choice->sums);
	if (trial->chosen & ZCOLL_STAGE_OPTIONS)
		choices->stage = trial->chosen & ZCOLL_STAGE_OPTIONS;
}

static void print_ways(const struct zcoll_node *node)
{
	char text[ZCOLL_CHOICE_TEXT];

	for (int i = 0; i < 2 * ZCOLL_NR_LENGTH_CLASSES; i++) {
		const struct zcoll_way_record *record =
			&node->mine->comm_record.ways[i / 2][i % 2];

		if (load_acquire(&record->trials))
			zcoll_print("rank %d: %s", node->outer_rank,
				    zcoll_format_way(record, i / 2, i % 2,
						     text));
	}
}

void zcoll_choices_print(const struct zcoll_node *node)
{
	size_t nr = load_acquire(&node->mine->comm_record.nr_choices);
	char text[ZCOLL_CHOICE_TEXT];

	if (node->settings.autotune != ZCOLL_AUTOTUNE_SHOW)
		return;
	print_ways(node);
	for (size_t i = 0; i < nr && !node->rank; i++) {
		const struct zcoll_choice_record *record =
			&node->choices->records[i];

		if (record->calls)
			zcoll_print(
				"rank %d: %d ranks: %s", node->outer_rank,
				node->size,
				zcoll_format_choice(
					record,
					zcoll_operations[record->opcode].name,
					text));
	}
}

zcoll_copy_fn zcoll_choice_stage(const struct zcoll_choice *choice,
				 const struct zcoll_node *node)
{
	if (choice->options & BIT(ZCOLL_STAGE_STREAM))
		return node->kernels->stream;
	return choice->options & BIT(ZCOLL_STAGE_STRING) ? copy_string : NULL;
}

/* An output that fits in the private cache is never worth writing past it. */
bool zcoll_choice_stream(struct zcoll_choice *choice,
			 const struct zcoll_node *node,
			 const struct zcoll_call *call)
{
	size_t bytes =
		call->block * (call->shape & ZCOLL_OUT_BLOCKS ? node->size : 1);

	if (call->shape & ZCOLL_UNEVEN)
		bytes = call->out.len;
	return zcoll_choice_pick(choice, ZCOLL_OUTPUT_CACHED,
				 ZCOLL_OUTPUT_STREAM,
				 bytes >= node->tuning.stream_min,
				 bytes > 4 * node->tuning.slice) &&
	       !call->overwrites;
}
