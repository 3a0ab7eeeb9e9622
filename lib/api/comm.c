// SPDX-License-Identifier: MIT
/* Entry points: making, asking and ending communicators. */
#include "api/check.h"

int zcoll_init(struct zcoll_comm **comm, const struct zcoll_init_opts *user)
{
	struct zcoll_settings settings;
	struct zcoll_identity identity;
	struct zcoll_init_opts opts;
	int err;

	if (!comm)
		return zcoll_error(-EINVAL, "init: the result pointer is NULL");
	*comm = NULL;
	err = zcoll_copy_in("init", &opts, sizeof(opts), user);
	if (!err)
		err = zcoll_settings_read(&settings);
	if (!err && opts.paths)
		err = zcoll_parse_paths("paths", opts.paths, &settings.paths);
	if (!err)
		err = zcoll_identity_from_launcher(&identity);
	if (err)
		return err;
	if (opts.timeout_ms)
		settings.timeout_ns = ms_to_ns(opts.timeout_ms);
	return zcoll_comm_create(&identity, &settings, opts.name, comm);
}

int zcoll_destroy(struct zcoll_comm *comm)
{
	if (comm)
		zcoll_comm_destroy(comm);
	return 0;
}

int zcoll_abort(struct zcoll_comm *comm)
{
	int err = zcoll_check_comm("abort", comm);

	if (!err)
		zcoll_node_fail(comm->node, -ECANCELED,
				"rank %d aborted the communicator", comm->rank);
	return err;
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
	stats.calls = comm->node->calls;
	memcpy(stats.bytes, comm->node->bytes, sizeof(stats.bytes));
	return zcoll_copy_out("get_stats", user, &stats, sizeof(stats));
}
