// SPDX-License-Identifier: MIT
/* Entry points: creating, querying and destroying communicators. */
#include <inttypes.h>
#include <stdio.h>

#include "api/check.h"
#include "boot/id.h"
#include "comm/grow.h"
#include "coll/schedule.h"
#include "async/scheduler.h"
#include "comm/multinode.h"
#include "coll/instrument.h"

static int take_flags(const char *op, uint64_t flags,
		      struct zcoll_settings *settings)
{
	const uint64_t known = ZCOLL_RETURN_EARLY | ZCOLL_ANY_LENGTH |
			       ZCOLL_NEVER_SLEEP | ZCOLL_SERIALIZED;

	if (flags & ~known)
		return zcoll_error(-EINVAL, "%s: unknown flags %#" PRIx64, op,
				   flags & ~known);
	settings->flags |= flags;
	if ((flags & ZCOLL_ANY_LENGTH) &&
	    !(settings->flags & ZCOLL_RETURN_EARLY))
		return zcoll_error(
			-EINVAL,
			"%s: ZCOLL_ANY_LENGTH needs ZCOLL_RETURN_EARLY", op);
	return 0;
}

/* ZCOLL_THREADS may have fixed their number already. */
static int take_threads(const struct zcoll_init_opts *opts,
			struct zcoll_settings *settings)
{
	if (!opts->parallel_for != !opts->nr_threads)
		return zcoll_error(
			-EINVAL,
			"init: give both parallel_for and nr_threads, or neither");
	settings->parallel_for = opts->parallel_for;
	settings->parallel_arg = opts->parallel_arg;
	if (!opts->parallel_for || !settings->threads_fixed)
		settings->threads =
			min_size(opts->nr_threads, ZCOLL_MAX_THREADS);
	return 0;
}

/* A newcomer's options come before its heritage, and that before its environment. */
static int take_heritage(const struct zcoll_init_opts *opts,
			 const struct zcoll_heritage *heritage,
			 struct zcoll_settings *settings)
{
	if (!heritage->nr_members)
		return 0;
	if (opts->flags & ~(uint64_t)heritage->flags)
		return zcoll_error(-EINVAL,
				   "init: the flags are %#" PRIx64
				   ", but the communicator to join has %#x",
				   opts->flags, heritage->flags);
	settings->made_by = "grow";
	settings->timeout_ns = heritage->timeout_ns;
	settings->paths = heritage->paths ?: settings->paths;
	settings->by_placement = heritage->by_placement;
	return take_flags("init", heritage->flags, settings);
}

/* @heritage is all zeroes unless the caller is a newcomer. */
static int take_settings(const struct zcoll_init_opts *opts,
			 const struct zcoll_heritage *heritage,
			 struct zcoll_settings *settings)
{
	int err = zcoll_settings_read(settings)			    ?:
			  take_heritage(opts, heritage, settings)   ?:
			  take_flags("init", opts->flags, settings) ?:
			  take_threads(opts, settings);

	if (!err && opts->paths)
		err = zcoll_parse_paths("paths", opts->paths, &settings->paths);
	if (!err && *settings->algorithm)
		err = zcoll_schedule_check_algorithm("ZCOLL_ALGORITHM",
						     settings->algorithm);
	if (opts->timeout_ms)
		settings->timeout_ns = ms_to_ns(opts->timeout_ms);
	return err;
}

static int find_identity(const struct zcoll_init_opts *opts,
			 struct zcoll_identity *identity)
{
	if (opts->id || opts->allgather)
		return zcoll_identity_from_opts(opts, identity);
	if (opts->rank || opts->nr_ranks)
		return zcoll_error(
			-EINVAL,
			"init: rank and nr_ranks need an id or an allgather");
	return zcoll_identity_from_launcher(identity);
}

int zcoll_init(struct zcoll_comm **comm, const struct zcoll_init_opts *user)
{
	struct zcoll_heritage heritage = { 0 };
	struct zcoll_settings settings;
	struct zcoll_identity identity;
	char earlier[ZCOLL_MESSAGE_SIZE];
	struct zcoll_init_opts opts;
	int err;

	zcoll_process_init();
	err = zcoll_check_result("init", comm);
	if (!err)
		err = zcoll_copy_in("init", &opts, sizeof(opts), user);
	if (!err && opts.id)
		zcoll_id_heritage(opts.id, &heritage);
	if (!err)
		err = take_settings(&opts, &heritage, &settings);
	if (!err)
		err = find_identity(&opts, &identity);
	if (err)
		return err;
	/* Probing paths sets error messages even when this call succeeds. */
	snprintf(earlier, sizeof(earlier), "%s", zcoll_last_error());
	if (heritage.nr_members)
		err = zcoll_comm_join(&identity, &heritage, &settings,
				      opts.name, comm);
	else
		err = zcoll_comm_start(&identity, &settings, opts.name, comm);
	if (!err)
		zcoll_set_error("%s", earlier);
	return err;
}

int zcoll_id_create(struct zcoll_id *id)
{
	if (id)
		zcoll_id_make(id);
	return zcoll_check_pointer("id_create", "the result pointer", id);
}

/* Whether @opts have something that only zcoll_init() takes. */
static bool has_init_options(const struct zcoll_init_opts *opts)
{
	return opts->paths || opts->id || opts->allgather || opts->rank ||
	       opts->nr_ranks || opts->parallel_for || opts->nr_threads;
}

static struct zcoll_settings inherit(const char *op,
				     const struct zcoll_comm *comm,
				     const struct zcoll_init_opts *opts)
{
	struct zcoll_settings settings = comm->node->settings;

	settings.made_by = op;
	if (opts->timeout_ms)
		settings.timeout_ns = ms_to_ns(opts->timeout_ms);
	return settings;
}

static int derive(const char *op, struct zcoll_comm *comm,
		  struct zcoll_derive_args *args, struct zcoll_comm **result,
		  const struct zcoll_init_opts *user)
{
	struct zcoll_init_opts opts;
	int err = zcoll_check_result(op, result);

	if (!err)
		err = zcoll_check_comm(op, comm);
	if (!err)
		err = zcoll_copy_in(op, &opts, sizeof(opts), user);
	if (err)
		return err;
	if (has_init_options(&opts))
		return zcoll_error(
			-EINVAL,
			"%s: the options may hold only a timeout, a name and flags",
			op);
	if (args->color < 0 && args->color != ZCOLL_NO_COLOR)
		return zcoll_error(-EINVAL, "%s: color %d is negative", op,
				   args->color);
	args->name = opts.name;
	args->settings = inherit(op, comm, &opts);
	return take_flags(op, opts.flags, &args->settings) ?:
		       zcoll_comm_derive(comm, args, result);
}

int zcoll_dup(struct zcoll_comm *comm, struct zcoll_comm **result,
	      const struct zcoll_init_opts *opts)
{
	struct zcoll_derive_args args = { .color = 0 };

	return derive("dup", comm, &args, result, opts);
}

int zcoll_split(struct zcoll_comm *comm, int color, int key,
		struct zcoll_comm **result, const struct zcoll_init_opts *opts)
{
	struct zcoll_derive_args args = { .color = color, .key = key };

	return derive("split", comm, &args, result, opts);
}

int zcoll_shrink(struct zcoll_comm *comm, struct zcoll_comm **result,
		 const struct zcoll_init_opts *opts)
{
	struct zcoll_derive_args args = { .shrink = true };

	return derive("shrink", comm, &args, result, opts);
}

int zcoll_grow_id_create(const struct zcoll_comm *comm, struct zcoll_id *id)
{
	const char *op = "grow_id_create";
	int err = zcoll_check_comm(op, comm) ?:
			  zcoll_check_pointer(op, "the result pointer", id);
	struct zcoll_heritage heritage;

	if (err)
		return err;
	heritage = zcoll_comm_heritage(comm);
	if (heritage.nr_members > ZCOLL_MAX_HERITAGE_MEMBERS)
		return zcoll_error(-EINVAL,
				   "%s: a group of over %d members cannot grow",
				   op, ZCOLL_MAX_HERITAGE_MEMBERS);
	zcoll_id_make(id);
	zcoll_id_add_heritage(id, &heritage);
	return 0;
}

int zcoll_grow(struct zcoll_comm *comm, const struct zcoll_id *id, int rank,
	       int nr_ranks, struct zcoll_comm **result,
	       const struct zcoll_init_opts *user)
{
	struct zcoll_grow_args args = { .id = id,
					.rank = rank,
					.size = nr_ranks };
	char earlier[ZCOLL_MESSAGE_SIZE];
	struct zcoll_init_opts opts;
	int err = zcoll_check_result("grow", result)	 ?:
			  zcoll_check_comm("grow", comm) ?:
			  zcoll_copy_in("grow", &opts, sizeof(opts), user);

	if (err)
		return err;
	if (has_init_options(&opts) || opts.flags)
		return zcoll_error(
			-EINVAL,
			"grow: the options may hold only a timeout and a name");
	args.name = opts.name;
	args.settings = inherit("grow", comm, &opts);
	snprintf(earlier, sizeof(earlier), "%s", zcoll_last_error());
	err = zcoll_comm_grow(comm, &args, result);
	if (!err)
		zcoll_set_error("%s", earlier);
	return err;
}

static uint64_t process_of(const struct zcoll_comm *comm, int rank)
{
	return comm->multinode ?
		       zcoll_av_record(comm->multinode->av, rank)->net_addr.id :
		       comm->node->members[rank].peer->arena->id;
}

static int check_member(const struct zcoll_comm *first,
			const struct zcoll_comm *member, size_t index)
{
	int err = zcoll_check_comm("round_robin", member);

	if (err)
		return err;
	if (zcoll_is_group(member))
		return zcoll_error(-EINVAL,
				   "round_robin: member %zu is itself a group",
				   index);
	if (member->rank != first->rank || member->size != first->size)
		return zcoll_error(
			-EINVAL,
			"round_robin: the caller is rank %d of %d in member 0, but rank %d of %d in member %zu",
			first->rank, first->size, member->rank, member->size,
			index);
	for (int rank = 0; rank < first->size; rank++)
		if (process_of(member, rank) != process_of(first, rank))
			return zcoll_error(
				-EINVAL,
				"round_robin: rank %d is not the same process in members 0 and %zu",
				rank, index);
	return 0;
}

int zcoll_round_robin(struct zcoll_comm *const *members, size_t nr,
		      struct zcoll_comm **result)
{
	int err = zcoll_check_result("round_robin", result);

	if (!err && (!members || !nr))
		return zcoll_error(-EINVAL,
				   "round_robin: there are no members");
	for (size_t i = 0; !err && i < nr; i++)
		err = check_member(members[0], members[i], i);
	return err ?: zcoll_comm_group(members, nr, result);
}

static int take_blocking_opts(const char *op, const struct zcoll_comm *comm,
			      const struct zcoll_opts *user,
			      struct zcoll_op_options *options)
{
	struct zcoll_opts opts;
	int err = zcoll_check_comm(op, comm) ?:
			  zcoll_take_opts(op, comm, user, &opts, options);

	if (!err && !zcoll_opts_block(&opts))
		return zcoll_error(-EINVAL, "%s: this call can only block", op);
	return err;
}

int zcoll_warm_up(struct zcoll_comm *comm, const struct zcoll_opts *opts)
{
	struct zcoll_op_options options;

	return take_blocking_opts("warm_up", comm, opts, &options) ?:
		       zcoll_comm_warm_up(comm, &options);
}

int zcoll_shutdown(struct zcoll_comm *comm, const struct zcoll_opts *opts)
{
	struct zcoll_op_options options;

	return take_blocking_opts("shutdown", comm, opts, &options) ?:
		       zcoll_comm_shutdown(comm, &options);
}

int zcoll_destroy(struct zcoll_comm *comm)
{
	int err = zcoll_scheduler_may_wait("destroy");

	if (comm && !err)
		zcoll_comm_destroy(comm);
	return err;
}

int zcoll_abort(struct zcoll_comm *comm)
{
	int err = zcoll_check_comm("abort", comm);

	if (err)
		return err;
	for_each_member(member, comm)
		zcoll_node_fail(member->node, -ECANCELED,
				"rank %d aborted the communicator", comm->rank);
	return 0;
}

int zcoll_async_error(struct zcoll_comm *comm)
{
	return zcoll_check_comm("async_error", comm) ?:
		       zcoll_comm_async_error(comm);
}

int zcoll_set_idle(struct zcoll_comm *comm, zcoll_idle_fn idle, void *arg)
{
	int err = zcoll_check_comm("set_idle", comm);

	if (err)
		return err;
	for_each_member(member, comm) {
		member->node->idle = idle;
		member->node->idle_arg = arg;
	}
	return 0;
}

int zcoll_set_observer(struct zcoll_comm *comm, zcoll_observer_fn observer,
		       void *arg)
{
	int err = zcoll_check_comm("set_observer", comm);

	if (err)
		return err;
	for_each_member(member, comm) {
		member->observer = observer;
		member->observer_arg = arg;
		zcoll_comm_update_plain(member);
	}
	return 0;
}

int zcoll_rank(const struct zcoll_comm *comm)
{
	return comm ? comm->rank : zcoll_check_comm("rank", comm);
}

int zcoll_size(const struct zcoll_comm *comm)
{
	return comm ? comm->size : zcoll_check_comm("size", comm);
}

int zcoll_get_stats(const struct zcoll_comm *comm, struct zcoll_stats *user)
{
	struct zcoll_stats stats = { 0 };
	int err = zcoll_check_comm("get_stats", comm);

	if (err)
		return err;
	for_each_member(member, comm)
		zcoll_comm_count(member, &stats);
	return zcoll_copy_out("get_stats", user, &stats, sizeof(stats));
}
