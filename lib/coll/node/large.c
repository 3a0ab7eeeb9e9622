// SPDX-License-Identifier: MIT
/*
 * Calls that are too large for the slots, and do not go by levels.
 *
 * Each rank exports its own buffers by the best path that they allow, and the
 * first round publishes that choice. If all buffers are direct, everyone pulls
 * what it needs at once. If any is staged, all ranks move in step, one window
 * per round. A closing round keeps the owners of direct buffers waiting until
 * their readers are done.
 *
 * Uneven calls come here whatever their size, and always have that round, which
 * tells a giver that its takers agreed on the counts. Blocks that come by dma
 * start first, and travel while the CPU copies the others.
 */
#include "coll/node/staging/dma.h"
#include "coll/node/choice/policy.h"
#include "coll/node/large.h"
#include "coll/node/levels/levels.h"
#include "coll/node/staging/pull.h"
#include "coll/node/round.h"
#include "coll/node/small.h"
#include "coll/node/table.h"
#include "core/parallel.h"

/*
 * A single giver stages its input in this many windows, so that its readers can
 * start on the first.
 */
#define OVERLAP 8
#define MIN_OVERLAP_WINDOW (64 * KIB)
/* A shorter window is not worth its round. */
#define MIN_WINDOW (8 * KIB)

/**
 * struct large - one call
 * @choice: its options
 * @stage: how to write our stage, or NULL for memcpy()
 * @fetch: as in &struct zcoll_pull
 * @window: bytes of a block that a rank stages in one round
 * @own_done: bytes of our own block that were copied before the first round ended
 * @longest_staged: the longest block that any rank stages; 0 if none does
 * @sliced: each rank reduces one slice of a window, and the others pull it
 * @deferred: some rank's result replaces input that others read in place
 * @stream: our output bypasses the cache
 * @any_direct: some rank has exported a buffer by a direct path
 * @by_dma: the givers whose blocks come by dma, or NULL
 */
struct large {
	struct zcoll_node *node;
	const struct zcoll_call *call;
	struct zcoll_choice *choice;
	zcoll_copy_fn stage;
	zcoll_copy_fn fetch;
	size_t window;
	size_t own_done;
	size_t longest_staged;
	bool sliced;
	bool deferred;
	bool stream;
	bool any_direct;
	const struct zcoll_rank_set *by_dma;
};

/* Whether all inputs are reduced whole into one result. */
static bool reduces_whole(const struct zcoll_call *call)
{
	return (call->shape & (ZCOLL_REDUCES | ZCOLL_IN_BLOCKS |
			       ZCOLL_PREFIX)) == ZCOLL_REDUCES;
}

static size_t widest_window(const struct zcoll_node *node,
			    const struct zcoll_call *call)
{
	if (call->shape & ZCOLL_IN_BLOCKS)
		return node->lane;
	if (call->shape & ZCOLL_REDUCES)
		return node->lane * node->size;
	/* Readers map every giver's whole window, so keep the total small. */
	if (call->shape & ZCOLL_OUT_BLOCKS)
		return node->lane * min_size(node->size, 2);
	return node->lane * node->size;
}

/* The longest block that @rank has for another. */
static size_t longest_of(const struct zcoll_node *node,
			 const struct zcoll_call *call, int rank)
{
	return call->shape & ZCOLL_UNEVEN ?
		       zcoll_table_of(node, rank)->longest :
		       call->block;
}

static char *next_stage(const struct zcoll_node *node)
{
	return node->staging.memory + zcoll_stage_offset(node, node->step + 1);
}

/* How much of a block of @len bytes is in the @window at @start. */
static size_t part_of(size_t len, size_t start, size_t window)
{
	return start < len ? min_size(len - start, window) : 0;
}

static void stage_part(const struct large *large, int taker, size_t start,
		       size_t at)
{
	const struct zcoll_call *call = large->call;
	size_t len =
		part_of(zcoll_in_length(call, taker), start, large->window);
	const struct zcoll_buf to = zcoll_flat(
		next_stage(large->node) +
			large->node->exports[ZCOLL_SIDE_IN].ref.where + at,
		len);

	zcoll_parallel_copy(large->node, &to, 0, &call->in,
			    zcoll_in_offset(call, taker) + start, len,
			    large->stage);
}

/* Stages, for the next round, the window at @start of each of our blocks. */
static void stage(const struct large *large, size_t start)
{
	struct zcoll_node *node = large->node;

	if (!zcoll_ref_staged(&node->exports[ZCOLL_SIDE_IN].ref))
		return;
	if (!(large->call->shape & ZCOLL_IN_BLOCKS)) {
		stage_part(large, 0, start, 0);
		return;
	}
	for_each_peer(rank, node)
		stage_part(large, rank, start, rank * node->lane);
}

/*
 * The offset in the stage for an input of one window. It varies only with two
 * ranks: with more, each reader would have to map the whole stage. Successive calls
 * get successive offsets, so that a line has left its reader's private cache by the
 * time it is written again.
 */
static size_t place_in_stage(const struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	size_t reach =
		call->block + (call->shape & ZCOLL_IN_BLOCKS ? node->lane : 0);
	size_t *next = &node->next_place[(node->step + 1) & 1];
	size_t place = *next + reach <= node->stage_bytes ? *next : 0;

	if (node->size != 2 || (call->shape & ZCOLL_UNEVEN) ||
	    call->block > large->window)
		return 0;
	*next = place + round_up(call->block, CACHE_LINE);
	return place;
}

/* Whether another rank needs our input. */
static bool has_readers(const struct large *large)
{
	const struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;

	if (call->shape & ZCOLL_PREFIX)
		return node->rank + 1 < node->size;
	if ((call->shape & ZCOLL_ROOT_TAKES) && !large->sliced)
		return node->rank != call->signature.root;
	return node->size > 1;
}

static void export(const struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	const struct zcoll_policy policy = zcoll_input_policy(
		large->choice, node, call, longest_of(node, call, node->rank));
	struct zcoll_export *exports = node->exports;
	struct zcoll_slot *slot = zcoll_next_slot(node);

	exports[ZCOLL_SIDE_IN].ref.path = ZCOLL_REF_NONE;
	exports[ZCOLL_SIDE_OUT].ref.path = ZCOLL_REF_NONE;
	if (has_readers(large))
		zcoll_export_begin(&exports[ZCOLL_SIDE_IN], &call->in, &policy);
	if (zcoll_ref_staged(&exports[ZCOLL_SIDE_IN].ref))
		exports[ZCOLL_SIDE_IN].ref.where = place_in_stage(large);
	stage(large, 0);
	slot->input = exports[ZCOLL_SIDE_IN].ref;
	slot->report = large->choice->report;
}

/* Publishes where the slices that we reduce will be. */
static void export_slices(const struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	const struct zcoll_policy policy =
		zcoll_choice_policy(large->choice, node, call, call->block);
	struct zcoll_export *out = &node->exports[ZCOLL_SIDE_OUT];

	if (!(call->shape & ZCOLL_ROOT_TAKES))
		zcoll_export_begin(out, &call->out, &policy);
	else if (call->signature.root != node->rank)
		out->ref = (struct zcoll_ref){ .path = ZCOLL_PATH_SHM };
	zcoll_next_slot(node)->refs[ZCOLL_SIDE_OUT] = out->ref;
}

/*
 * Copies the references out of this round's slots, which we may read only until
 * the next round.
 */
static int open_imports(struct large *large, enum zcoll_side side)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;

	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_ref *ref =
			&zcoll_slot_of(node, rank)->refs[side];

		if (zcoll_ref_staged(ref)) {
			int err = zcoll_staging_find(node, rank);

			if (err)
				return err;
			large->longest_staged =
				max_size(large->longest_staged,
					 longest_of(node, call, rank));
		}
		zcoll_import_open(&node->members[rank].imports[side], ref);
		large->any_direct |= zcoll_ref_direct(ref);
	}
	return 0;
}

/*
 * Two ranks use every page of their stages in turn. The first use of each is a page
 * fault, which would make staging look slow for as long as it is being timed.
 */
static int touch_stages(struct zcoll_node *node)
{
	int err = zcoll_staging_find(node, 0) ?: zcoll_staging_find(node, 1);

	for (int rank = 0; !err && rank < 2; rank++)
		zcoll_staging_touch(node, node->members[rank].staging);
	node->stages_touched = true;
	return err;
}

/*
 * Starts on our own block while our slot travels, and late ranks arrive. That writes to
 * the output before the verdict, which only ZCOLL_RETURN_EARLY allows.
 */
static void copy_own_early(struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;

	if ((call->shape & ~(ZCOLL_IN_BLOCKS | ZCOLL_ROOT_TAKES)) !=
		    ZCOLL_OUT_BLOCKS ||
	    !call->out.len || !(node->settings.flags & ZCOLL_RETURN_EARLY) ||
	    call->overwrites || node->tree_mode ||
	    (node->paths & BIT(ZCOLL_PATH_DMA)))
		return;
	large->own_done = min_size(call->block, large->window);
	zcoll_parallel_copy(node, &call->out,
			    zcoll_out_offset(call, node->rank), &call->in,
			    zcoll_in_offset(call, node->rank), large->own_done,
			    large->stream ? node->kernels->stream : NULL);
}

static int agree(struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	int err;

	zcoll_round_propose(node, call);
	copy_own_early(large);
	err = zcoll_round_conclude(node);
	if (err)
		return err;
	zcoll_round_wake(node);
	err = open_imports(large, ZCOLL_SIDE_IN) ?:
		      zcoll_choice_agree(large->choice, node,
					 large->longest_staged,
					 large->any_direct);
	if (!err && large->choice->began && node->size == 2 &&
	    !node->stages_touched)
		err = touch_stages(node);
	if (err)
		return err;
	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);

		node->scales[rank] = slot->scale;
		if (!(slot->history & ZCOLL_OVERWRITES) ||
		    !zcoll_ref_direct(&slot->refs[ZCOLL_SIDE_IN]))
			continue;
		large->sliced = reduces_whole(call);
		large->deferred = !large->sliced;
	}
	if (!(call->shape & ZCOLL_UNEVEN) || call->lengths_checked)
		return 0;
	return zcoll_table_check(node, call);
}

static int copy_window(const struct large *large, int giver, size_t start,
		       size_t window, struct zcoll_pull pull)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;

	pull.len = part_of(zcoll_out_length(call, giver), start, window);
	if (giver == node->rank && !start) {
		pull.offset = start = large->own_done;
		pull.len -= start;
	}
	if (!pull.len || !zcoll_gives(call, giver) ||
	    (large->by_dma && zcoll_rank_set_has(large->by_dma, giver)))
		return 0;
	pull.offset += zcoll_given_offset(node, call, giver);
	return zcoll_pull_copy(node, giver, &pull, &call->out,
			       zcoll_out_offset(call, giver) + start,
			       large->stream);
}

static int pull_window(const struct large *large, size_t start, size_t window)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	const struct zcoll_pull pull = {
		.side = ZCOLL_SIDE_IN,
		.offset = start,
		.staged_at = call->shape & ZCOLL_IN_BLOCKS ?
				     node->rank * node->lane :
				     0,
		.len = part_of(call->out.len >> zcoll_out_widening(call), start,
			       window),
		.fetch = large->fetch,
	};
	int rank = node->rank, err;

	if (call->shape & ZCOLL_REDUCES)
		return zcoll_pull_reduce(node, &pull, &call->out, start,
					 large->stream);
	/* Each rank starts with itself, so that they read different owners. */
	do {
		err = copy_window(large, rank, start, window, pull);
		rank = rank + 1 < node->size ? rank + 1 : 0;
	} while (!err && rank != node->rank);
	return err;
}

/* The last window that anyone stages extends to the end of every block. */
static int run_windows(const struct large *large)
{
	size_t window = large->window;

	for (size_t start = 0;; start += window) {
		bool last = start + window >= large->longest_staged;
		int err = pull_window(large, start, last ? SIZE_MAX : window);

		if (err || last)
			return err;
		stage(large, start + window);
		err = zcoll_round(large->node);
		if (err)
			return err;
	}
}

/*
 * A reduce_scatter in place. A window of our result overwrites only input in
 * that window of its block, or in an earlier one. So the result waits in our
 * stage, which is otherwise unused, until the round after which all ranks have
 * read that input.
 */
static int run_deferred(const struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	bool defers = call->overwrites &&
		      zcoll_ref_direct(&node->exports[ZCOLL_SIDE_IN].ref);
	size_t window = large->window, longest = 0;
	int err = 0;

	for (int rank = 0; rank < node->size; rank++)
		longest = max_size(longest, zcoll_in_length(call, rank));
	for (size_t start = 0; !err && start < longest; start += window) {
		const struct zcoll_pull pull = {
			.side = ZCOLL_SIDE_IN,
			.offset = start,
			.len = part_of(call->out.len, start, window),
			.staged_at = node->rank * node->lane,
		};
		const struct zcoll_buf result =
			zcoll_flat(next_stage(node), pull.len);

		err = defers ? zcoll_pull_reduce(node, &pull, &result, 0,
						 false) :
			       pull_window(large, start, window);
		if (err)
			break;
		stage(large, start + window);
		err = zcoll_round(node);
		if (!err && defers)
			zcoll_parallel_write(node, &call->out, start,
					     result.ptr, pull.len, NULL);
	}
	return err;
}

static int run_blocks(struct large *large)
{
	struct zcoll_node *node = large->node;
	struct zcoll_rank_set by_dma;
	int err;

	if (large->deferred)
		return run_deferred(large);
	if (!(node->paths & BIT(ZCOLL_PATH_DMA)) ||
	    (large->call->shape & ZCOLL_REDUCES) ||
	    (!large->any_direct && node->size > 1) ||
	    !zcoll_node_dma_start(node, &by_dma))
		return run_windows(large);
	large->by_dma = &by_dma;
	err = run_windows(large);
	large->by_dma = NULL;
	return zcoll_node_dma_finish(node, &by_dma, err);
}

/* The slice of @rank in the @len bytes at @start. Slices share no cache line. */
static struct zcoll_pull slice_of(const struct zcoll_node *node, int rank,
				  size_t start, size_t len)
{
	size_t each = round_up((len + node->size - 1) / node->size, CACHE_LINE);
	size_t skip = min_size(rank * each, len);

	return (struct zcoll_pull){
		.side = ZCOLL_SIDE_IN,
		.offset = start + skip,
		.staged_at = skip,
		.len = min_size(each, len - skip),
	};
}

static int reduce_slice(const struct large *large, size_t start, size_t len)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_buf *out = &large->call->out;
	const struct zcoll_pull slice = slice_of(node, node->rank, start, len);
	const struct zcoll_buf staged = zcoll_flat(
		next_stage(node) + node->size * node->lane, slice.len);
	int err;

	if (!zcoll_ref_staged(&node->exports[ZCOLL_SIDE_OUT].ref))
		return zcoll_pull_reduce(node, &slice, out, slice.offset,
					 false);
	err = zcoll_pull_reduce(node, &slice, &staged, 0, false);
	if (!err && out->len)
		zcoll_parallel_write(
			node, out, slice.offset, staged.ptr, slice.len,
			large->stream ? node->kernels->stream : NULL);
	return err;
}

static int gather_slices(const struct large *large, size_t start, size_t len)
{
	struct zcoll_node *node = large->node;
	int err = 0;

	for (int i = 1; !err && i < node->size; i++) {
		int rank = (node->rank + i) % node->size;
		struct zcoll_pull slice = slice_of(node, rank, start, len);

		slice.side = ZCOLL_SIDE_OUT;
		slice.fetch = large->fetch;
		slice.staged_at = node->size * node->lane;
		err = zcoll_pull_copy(node, rank, &slice, &large->call->out,
				      slice.offset, large->stream);
	}
	return err;
}

/*
 * This is safe in place because only rank r reads slice r of any input, and it
 * has done so before the round after which the others overwrite theirs. The
 * first such round publishes where the slices are. The first window is chosen
 * before that, so it is always short enough to be staged.
 */
static int run_slices(struct large *large)
{
	struct zcoll_node *node = large->node;
	const struct zcoll_call *call = large->call;
	size_t window = large->window;
	int err = 0;

	export_slices(large);
	for (size_t start = 0, len; !err && start < call->block; start += len) {
		len = min_size(call->block - start, window);
		err = reduce_slice(large, start, len);
		if (err)
			break;
		stage(large, start + len);
		err = zcoll_round(node);
		if (!err && !start)
			err = open_imports(large, ZCOLL_SIDE_OUT);
		if (!err && call->out.len)
			err = gather_slices(large, start, len);
		if (!large->longest_staged)
			window = max_size(window,
					  node->tuning.slice * node->size);
	}
	return err;
}

/* The window that is used until another has been measured to be better. */
static size_t usual_window(const struct large *large, size_t widest)
{
	const struct zcoll_call *call = large->call;

	if (!(call->shape & ZCOLL_ROOT_GIVES) || !call->block ||
	    large->node->oversubscribed)
		return widest;
	return min_size(widest, round_up(max_size(call->block / OVERLAP,
						  MIN_OVERLAP_WINDOW),
					 CACHE_LINE));
}

/*
 * A shorter window stays in a smaller cache. In a rooted call it also lets the readers
 * start sooner, so only there is a much shorter one tried.
 */
static size_t choose_window(const struct large *large)
{
	static const unsigned int divisors[] = { 1, 2, 8 };
	const struct zcoll_call *call = large->call;
	struct zcoll_choice *choice = large->choice;
	size_t widest = widest_window(large->node, call);
	size_t window = usual_window(large, widest);
	size_t whole = min_size(widest, call->block);
	int nr = call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES) ? 3 : 2;
	unsigned int ran =
		BIT(window >= whole ? ZCOLL_WINDOW_FULL : ZCOLL_WINDOW_OVERLAP);

	choice->outcome.offered |= ran;
	for (int i = 0; i < nr && whole / divisors[i] >= MIN_WINDOW; i++) {
		unsigned int option = BIT(ZCOLL_WINDOW_FULL + i);

		choice->outcome.offered |= option;
		if (choice->options & option) {
			window = round_up(whole / divisors[i], ZCOLL_MIN_LANE);
			ran = option;
		}
	}
	choice->outcome.ran |= ran;
	return window;
}

/* Reducing whole inputs costs each rank time in proportion to the ranks. */
static bool choose_slices(const struct large *large)
{
	const struct zcoll_node *node = large->node;
	size_t block = large->call->block;
	size_t limit = node->tuning.reduce_all / node->size;

	return reduces_whole(large->call) &&
	       zcoll_choice_pick(large->choice, ZCOLL_REDUCE_WHOLE,
				 ZCOLL_REDUCE_SLICED,
				 node->size > 2 && block > limit,
				 node->size <= 4 || block / 16 <= limit);
}

static int run_flat(struct zcoll_node *node, const struct zcoll_call *call,
		    struct zcoll_choice *choice)
{
	struct large large = {
		.node = node,
		.call = call,
		.choice = choice,
		.stage = zcoll_choice_stage(choice, node),
		.stream = zcoll_choice_stream(choice, node, call),
	};
	int err;

	large.window = choose_window(&large);
	large.sliced = choose_slices(&large);
	if ((large.sliced || !(call->shape & ZCOLL_REDUCES)) &&
	    zcoll_choice_pick(choice, ZCOLL_READ_MEMCPY, ZCOLL_READ_PREFETCH,
			      true, true))
		large.fetch = node->kernels->fetch;
	err = zcoll_staging_begin(node);
	if (err)
		return err;
	if (call->shape & ZCOLL_UNEVEN)
		zcoll_table_publish(node, call);
	export(&large);
	err = agree(&large);
	if (!err)
		err = large.sliced ? run_slices(&large) : run_blocks(&large);
	if (large.any_direct)
		err = zcoll_pull_finish(node, err);
	if (!err && (large.any_direct || (call->shape & ZCOLL_UNEVEN)))
		err = zcoll_round(node);
	for (int side = 0; side < ZCOLL_NR_SIDES; side++)
		zcoll_export_end(&node->exports[side]);
	zcoll_staging_end(node);
	return err;
}

int zcoll_node_run_large(struct zcoll_node *node, const struct zcoll_call *call)
{
	struct zcoll_choice choice;
	int err;

	node->call = call;
	err = zcoll_choice_begin(&choice, node, call);
	if (err)
		return err;
	err = zcoll_levels_apply(node, call) ?
		      zcoll_levels_run(node, call, &choice) :
		      run_flat(node, call, &choice);
	if (!err)
		zcoll_choice_end(&choice, node);
	return err;
}
