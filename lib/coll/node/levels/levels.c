// SPDX-License-Identifier: MIT
/*
 * Runs a call by levels; layout.h explains its windows and phases.
 *
 * This is safe in place. A rank writes a window of its output only after the last
 * phase in which a reduction reads that window of any input. An input that a
 * copying call overwrites is staged, and so is read from the stage.
 */
#include "coll/node/choice/policy.h"
#include "coll/node/levels/layout.h"
#include "coll/node/levels/levels.h"
#include "coll/node/round.h"
#include "coll/node/staging/pull.h"
#include "core/parallel.h"

/**
 * struct run - one call
 * @nr_windows: how many it has
 * @source_phase: the phase after which the way down can begin
 * @staged: some rank stages its input
 * @any_direct: some rank has exported its input by a direct path
 * @stream: how to write our output, or NULL
 */
struct run {
	struct zcoll_node *node;
	const struct zcoll_call *call;
	struct zcoll_choice *choice;
	struct zcoll_layout layout;
	struct zcoll_arithmetic arithmetic;
	size_t nr_windows;
	size_t source_phase;
	bool staged;
	bool any_direct;
	zcoll_copy_fn stream;
};

/* Window @index: @piece bytes from @start on in each block, and @len in all. */
struct window {
	size_t index;
	size_t start;
	size_t piece;
	size_t len;
};

/* The bytes of a window from @at to before @end. */
struct range {
	size_t at;
	size_t end;
};

/* Finds the window that is in @phase in this @round, if there is one. */
static bool find_window(const struct run *run, size_t round, size_t phase,
			struct window *window)
{
	const struct zcoll_layout *layout = &run->layout;

	if (round < phase || round - phase >= run->nr_windows)
		return false;
	window->index = round - phase;
	window->start = window->index * layout->piece;
	window->piece = min_size(layout->piece, layout->block - window->start);
	window->len = window->piece * layout->pieces;
	return true;
}

/*
 * Where byte @at of @window is in a caller's buffer that has all its pieces.
 * Shortens @len to what is contiguous there.
 */
static size_t buffer_offset(const struct run *run, const struct window *window,
			    size_t at, size_t *len)
{
	if (window->piece == run->layout.block)
		return at;
	*len = min_size(*len, window->piece - at % window->piece);
	return at / window->piece * run->layout.block + window->start +
	       at % window->piece;
}

static struct range our_slice(const struct zcoll_group *group,
			      const struct window *window)
{
	size_t each = zcoll_slice_bytes(group, window->len);
	size_t at = min_size(group->me * each, window->len);

	return (struct range){ at, min_size(at + each, window->len) };
}

static size_t slice_offset(const struct zcoll_sliced *sliced,
			   const struct window *window)
{
	return sliced->offset + window->index % sliced->copies * sliced->stride;
}

/* Finds byte @at of a window in @sliced, and shortens @len to its slice. */
static const char *find_sliced(const struct run *run,
			       const struct zcoll_sliced *sliced,
			       const struct window *window, size_t at,
			       size_t *len, int *holder)
{
	size_t each = zcoll_slice_bytes(sliced->group, window->len);

	*holder = sliced->group->members[at / each];
	*len = min_size(*len, each - at % each);
	return run->node->members[*holder].staging +
	       slice_offset(sliced, window) + (at % each << sliced->shift);
}

static size_t staged_offset(const struct run *run, const struct window *window)
{
	const struct zcoll_layout *layout = &run->layout;

	return ZCOLL_ANSWER_BYTES +
	       window->index % layout->input_copies * layout->input_bytes;
}

static struct zcoll_import *import_of(const struct run *run, int rank)
{
	return &run->node->members[rank].imports[ZCOLL_SIDE_IN];
}

static void count(const struct run *run, int rank, enum zcoll_path path,
		  size_t bytes)
{
	if (rank != run->node->rank)
		zcoll_node_count(run->node, rank, path, bytes);
}

static void stage_input(const struct run *run, const struct window *window)
{
	struct zcoll_node *node = run->node;
	size_t len = run->call->shape & ZCOLL_IN_BLOCKS ? window->len :
							  window->piece;
	const struct zcoll_buf to = zcoll_flat(
		node->staging.memory + staged_offset(run, window), len);

	for (size_t at = 0, part; at < len; at += part) {
		size_t offset;

		part = len - at;
		offset = buffer_offset(run, window, at, &part);
		zcoll_parallel_copy(run->node, &to, at, &run->call->in, offset,
				    part,
				    zcoll_choice_stage(run->choice, node));
	}
}

/*
 * Finds byte @at of a window in the input of @rank, and shortens @len to what is
 * contiguous. Returns NULL if that cannot be read in place.
 */
static const char *find_input(const struct run *run, int rank,
			      const struct window *window, size_t at,
			      size_t *len)
{
	struct zcoll_import *import = import_of(run, rank);
	const char *ptr;
	size_t offset;
	char *own;

	if (zcoll_ref_staged(&import->ref)) {
		import->path = ZCOLL_PATH_SHM;
		return run->node->members[rank].staging +
		       staged_offset(run, window) + at;
	}
	offset = buffer_offset(run, window, at, len);
	if (rank == run->node->rank) {
		*len = zcoll_buf_run(&run->call->in, offset, *len, &own);
		return own;
	}
	*len = zcoll_import_peek(import, offset, *len, &ptr);
	if (!ptr)
		*len = min_size(*len, zcoll_bounce_lane(run->node));
	return ptr;
}

/*
 * Sets the terms and their holders for byte @at of a window, and shortens @len to
 * what is contiguous in all of them.
 */
static void find_terms(const struct run *run,
		       const struct zcoll_partial *partial,
		       const struct window *window, size_t at, size_t *len)
{
	const struct zcoll_operand *operands =
		run->layout.partials->operands + partial->first;
	struct zcoll_node *node = run->node;

	for (int i = 0; i < partial->nr; i++) {
		struct zcoll_term *term = &node->levels->terms[i];
		int rank = operands[i].index;

		term->partial = operands[i].partial;
		term->height = operands[i].height;
		if (term->partial) {
			const struct zcoll_sliced sliced = zcoll_layout_partial(
				&run->layout, operands[i].index);

			term->data = find_sliced(run, &sliced, window, at, len,
						 &rank);
		} else {
			term->data = find_input(run, rank, window, at, len);
			term->scale = node->scales[rank];
		}
		node->levels->holders[i] = rank;
	}
}

/* Counts the terms, and fetches those that cannot be read in place. */
static int take_terms(const struct run *run, int nr,
		      const struct window *window, size_t at, size_t len)
{
	struct zcoll_node *node = run->node;
	int err = 0;

	for (int i = 0; !err && i < nr; i++) {
		struct zcoll_term *term = &node->levels->terms[i];
		int rank = node->levels->holders[i];

		if (term->partial)
			count(run, rank, ZCOLL_PATH_SHM,
			      len << run->layout.partial_shift);
		else if (term->data)
			count(run, rank, import_of(run, rank)->path, len);
		else
			err = zcoll_pull_bounce(node, rank,
						buffer_offset(run, window, at,
							      &len),
						len, &term->data);
	}
	return err;
}

/* Computes our slice of partial result @index. */
static int reduce_slice(const struct run *run, int index,
			const struct window *window)
{
	const struct zcoll_partials *partials = run->layout.partials;
	const struct zcoll_partial *partial = &partials->list[index];
	const struct zcoll_sliced sliced =
		zcoll_layout_partial(&run->layout, index);
	const struct range slice = our_slice(sliced.group, window);
	struct zcoll_node *node = run->node;
	char *out = node->staging.memory + slice_offset(&sliced, window);

	for (size_t at = slice.at, len; at < slice.end; at += len) {
		int err;

		len = slice.end - at;
		find_terms(run, partial, window, at, &len);
		err = take_terms(run, partial->nr, window, at, len);
		if (err)
			return err;
		zcoll_parallel_join(
			node, &run->arithmetic,
			out + ((at - slice.at) << sliced.shift),
			index + 1 == partials->nr && !run->call->partial,
			node->levels->terms, partial->nr,
			len >> zcoll_type_shift(run->arithmetic.type));
	}
	return 0;
}

/* Copies from byte @at of a window of the givers' inputs, and may shorten @len. */
static int copy_input(const struct run *run, const struct window *window,
		      size_t at, size_t *len, const struct zcoll_buf *to,
		      size_t to_offset, zcoll_copy_fn stream)
{
	const struct zcoll_call *call = run->call;
	int giver = call->shape & ZCOLL_ROOT_GIVES ? call->signature.root :
						     (int)(at / window->piece);
	struct zcoll_pull pull = { .side = ZCOLL_SIDE_IN };

	at %= window->piece;
	*len = min_size(*len, window->piece - at);
	if (!zcoll_ref_staged(&import_of(run, giver)->ref)) {
		pull.offset = window->start + at;
		pull.len = *len;
		return zcoll_pull_copy(run->node, giver, &pull, to, to_offset,
				       stream);
	}
	zcoll_parallel_write(run->node, to, to_offset,
			     find_input(run, giver, window, at, len), *len,
			     stream);
	count(run, giver, ZCOLL_PATH_SHM, *len);
	return 0;
}

/*
 * Copies a @range of a window from what @group has on the way down. For the whole
 * node, that is the result of a reduction, or else the givers' inputs.
 */
static int copy_range(const struct run *run, int group,
		      const struct window *window, struct range range,
		      const struct zcoll_buf *to, size_t to_offset,
		      zcoll_copy_fn stream)
{
	const struct zcoll_layout *layout = &run->layout;
	unsigned int shift = layout->result_shift;
	struct zcoll_sliced sliced = { 0 };
	int err = 0;

	if (group)
		sliced = zcoll_layout_fetched(layout, group);
	else if (layout->partials)
		sliced = zcoll_layout_partial(layout, layout->partials->nr - 1);
	for (size_t at = range.at, len; !err && at < range.end; at += len) {
		size_t offset = to_offset + ((at - range.at) << shift);
		const char *from;
		int holder;

		len = range.end - at;
		if (!sliced.group) {
			err = copy_input(run, window, at, &len, to, offset,
					 stream);
			continue;
		}
		from = find_sliced(run, &sliced, window, at, &len, &holder);
		zcoll_parallel_write(run->node, to, offset, from, len << shift,
				     stream);
		count(run, holder, ZCOLL_PATH_SHM, len << shift);
	}
	return err;
}

/* Fetches our slice of the copy that @group takes from its parent. */
static int fetch_slice(const struct run *run, int group,
		       const struct window *window)
{
	const struct zcoll_sliced sliced =
		zcoll_layout_fetched(&run->layout, group);
	const struct zcoll_buf to = zcoll_flat(
		run->node->staging.memory + slice_offset(&sliced, window),
		sliced.stride);

	return copy_range(run, sliced.group->parent, window,
			  our_slice(sliced.group, window), &to, 0, NULL);
}

/* Copies a @range of a window to its place in our output, if that has room. */
static int take_range(const struct run *run, int group,
		      const struct window *window, struct range range)
{
	const struct zcoll_buf *out = &run->call->out;
	unsigned int shift = run->layout.result_shift;
	size_t room = out->len >> shift;
	int err = 0;

	for (size_t at = range.at, len; !err && at < range.end; at += len) {
		size_t offset;

		len = range.end - at;
		offset = buffer_offset(run, window, at, &len);
		if (offset < room)
			err = copy_range(
				run, group, window,
				(struct range){
					at, at + min_size(len, room - offset) },
				out, offset << shift, run->stream);
	}
	return err;
}

static int take_output(const struct run *run, int group,
		       const struct window *window)
{
	const struct zcoll_call *call = run->call;
	size_t own = run->node->rank * window->piece, first;

	if (call->shape & ZCOLL_IN_BLOCKS)
		return copy_range(run, group, window,
				  (struct range){ own, own + window->piece },
				  &call->out,
				  window->start << run->layout.result_shift,
				  run->stream);
	if ((call->shape & ZCOLL_ROOT_GIVES) && call->in.len) {
		/* This writes nothing if the root's buffers are the same. */
		if (window->start < call->out.len)
			zcoll_parallel_copy(
				run->node, &call->out, window->start, &call->in,
				window->start,
				min_size(window->piece,
					 call->out.len - window->start),
				run->stream);
		return 0;
	}
	/* Each rank starts with its own slice, so that they read different holders. */
	first = our_slice(&run->layout.groups->list[group], window).at;
	return take_range(run, group, window, (struct range){ first, window->len }) ?:
		       take_range(run, group, window,
				  (struct range){ 0, first });
}

/* Whether each group needs the whole result. If not, takers go straight to it. */
static bool goes_down(const struct zcoll_call *call)
{
	return !(call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_ROOT_TAKES));
}

/* Does our part of every phase, each for the window that has reached it. */
static int run_phases(const struct run *run, size_t round)
{
	const struct zcoll_partials *partials = run->layout.partials;
	const struct zcoll_groups *groups = run->layout.groups;
	const struct zcoll_group *list = groups->list;
	int inner = goes_down(run->call) ? groups->innermost[run->node->rank] :
					   0;
	struct window window;
	int err = 0;

	if (zcoll_ref_staged(&run->node->exports[ZCOLL_SIDE_IN].ref) &&
	    find_window(run, round, 0, &window))
		stage_input(run, &window);
	for (int i = 0; !err && partials && i < partials->nr; i++)
		if (list[partials->list[i].group].me >= 0 &&
		    find_window(run, round, partials->list[i].phase, &window))
			err = reduce_slice(run, i, &window);
	for (int group = inner; !err && group; group = list[group].parent)
		if (find_window(run, round,
				run->source_phase + list[group].depth, &window))
			err = fetch_slice(run, group, &window);
	if (!err && run->call->out.len &&
	    find_window(run, round, run->source_phase + list[inner].depth + 1,
			&window))
		err = take_output(run, inner, &window);
	return err;
}

static int run_windows(struct run *run)
{
	const struct zcoll_layout *layout = &run->layout;
	size_t last;
	int err;

	zcoll_layout_init(&run->layout, run->node, run->call, run->staged);
	run->nr_windows = (layout->block + layout->piece - 1) / layout->piece;
	if (layout->partials)
		run->source_phase =
			layout->partials->list[layout->partials->nr - 1].phase;
	last = run->source_phase + run->nr_windows +
	       (goes_down(run->call) ? layout->groups->depth : 0);
	for (size_t round = !run->staged;; round++) {
		err = run_phases(run, round);
		if (err || round == last)
			return err;
		err = zcoll_round(run->node);
		if (err)
			return err;
	}
}

/* Copies what we need out of the slots, which we may read only until the next round. */
static int agree(struct run *run)
{
	struct zcoll_node *node = run->node;
	int err;

	zcoll_next_slot(node)->input = node->exports[ZCOLL_SIDE_IN].ref;
	zcoll_next_slot(node)->report = run->choice->report;
	err = zcoll_round_agree(node, run->call);
	if (!err)
		zcoll_round_wake(node);
	for (int rank = 0; !err && rank < node->size; rank++) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);
		const struct zcoll_ref *ref = &slot->refs[ZCOLL_SIDE_IN];

		zcoll_import_open(import_of(run, rank), ref);
		node->scales[rank] = slot->scale;
		run->staged |= zcoll_ref_staged(ref);
		run->any_direct |= zcoll_ref_direct(ref);
		err = zcoll_staging_find(node, rank);
	}
	return err   ?:
		       zcoll_choice_agree(run->choice, node, run->staged,
					  run->any_direct);
}

int zcoll_levels_run(struct zcoll_node *node, const struct zcoll_call *call,
		     struct zcoll_choice *choice)
{
	const struct zcoll_policy policy =
		zcoll_input_policy(choice, node, call, call->block);
	struct run run = {
		.node = node,
		.call = call,
		.choice = choice,
		.arithmetic =
			zcoll_call_arithmetic(call, node->kernels, node->size),
	};
	int err;

	if (zcoll_choice_stream(choice, node, call))
		run.stream = node->kernels->stream;
	err = zcoll_staging_begin(node);
	if (err)
		return err;
	zcoll_export_begin(&node->exports[ZCOLL_SIDE_IN], &call->in, &policy);
	err = agree(&run) ?: run_windows(&run);
	if (run.any_direct)
		err = zcoll_pull_finish(node, err);
	if (!err)
		err = zcoll_round(node);
	zcoll_export_end(&node->exports[ZCOLL_SIDE_IN]);
	zcoll_staging_end(node);
	return err;
}
