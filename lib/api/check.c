// SPDX-License-Identifier: MIT
/* Copies size-prefixed structures in and out, and checks common options. */
#include <inttypes.h>

#include "api/check.h"

#define OPTS_FLAGS (ZCOLL_PERSISTENT | ZCOLL_START_HERE)

/* Every structure has its size and at least one field. */
#define MIN_STRUCT (2 * sizeof(uint64_t))
#define MAX_STRUCT (4 * KIB)
#define MAX_META 256

static int check_size(const char *op, size_t size)
{
	bool malformed = size < MIN_STRUCT || size % sizeof(size_t);

	if (malformed || size > MAX_STRUCT)
		return zcoll_error(
			malformed ? -EINVAL : -E2BIG,
			"%s: a structure's size is %zu: set it to its sizeof",
			op, size);
	return 0;
}

int zcoll_copy_in(const char *op, void *ours, size_t size, const void *theirs)
{
	size_t given;
	int err;

	memset(ours, 0, size);
	if (!theirs)
		return 0;
	given = *(const size_t *)theirs;
	err = check_size(op, given);
	if (err)
		return err;
	for (size_t i = size; i < given; i++)
		if (((const char *)theirs)[i])
			return zcoll_error(
				-E2BIG,
				"%s: the options use a field at offset %zu, which zcoll %s does not have",
				op, i, zcoll_version());
	memcpy(ours, theirs, min_size(given, size));
	return 0;
}

int zcoll_copy_out(const char *op, void *theirs, const void *ours, size_t size)
{
	size_t given;
	int err = zcoll_check_pointer(op, "the result pointer", theirs) ?:
			  check_size(op, *(const size_t *)theirs);

	if (err)
		return err;
	given = *(const size_t *)theirs;
	memset(theirs, 0, given);
	memcpy(theirs, ours, min_size(given, size));
	*(size_t *)theirs = given;
	return 0;
}

int zcoll_check_meta(const char *op, const struct zcoll_meta *meta, size_t nr)
{
	if (nr > MAX_META)
		return zcoll_error(-EINVAL,
				   "%s: %zu entries of meta are more than %d",
				   op, nr, MAX_META);
	for (size_t i = 0; i < nr; i++)
		if (!meta || !meta[i].key || !meta[i].value)
			return zcoll_error(
				-EINVAL,
				"%s: entry %zu of meta lacks a key or a value",
				op, i);
	return 0;
}

int zcoll_take_opts(const char *op, const struct zcoll_comm *comm,
		    const struct zcoll_opts *user, struct zcoll_opts *opts,
		    struct zcoll_op_options *options)
{
	int err = zcoll_copy_in(op, opts, sizeof(*opts), user);

	if (err)
		return err;
	if (opts->request)
		*opts->request = NULL;
	if (opts->flags & ~OPTS_FLAGS)
		return zcoll_error(-EINVAL, "%s: unknown flags %#" PRIx64, op,
				   opts->flags & ~OPTS_FLAGS);
	if ((opts->flags & ZCOLL_PERSISTENT) && !opts->request)
		return zcoll_error(-EINVAL,
				   "%s: ZCOLL_PERSISTENT needs a request", op);
	*options = (struct zcoll_op_options){
		.timeout_ns = opts->timeout_ms ?
				      ms_to_ns(opts->timeout_ms) :
				      comm->node->settings.timeout_ns,
		.label = opts->label,
		.meta = opts->nr_meta ? opts->meta : NULL,
		.nr_meta = opts->nr_meta,
		.taken = opts->taken,
	};
	return zcoll_check_meta(op, opts->meta, opts->nr_meta);
}
