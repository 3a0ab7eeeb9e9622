// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "boot/id.h"

#define PREFIX "zcoll1:"
#define NODE_DIGITS 16
#define SECRET_DIGITS 32
#define ID_LEN (strlen(PREFIX) + NODE_DIGITS + 1 + SECRET_DIGITS)

/* The same in all containers of a running kernel; 0 if it cannot be had. */
static uint64_t this_node(void)
{
	char text[64];

	if (!zcoll_read_file("/proc/sys/kernel/random/boot_id", text,
			     sizeof(text)))
		return 0;
	return hash_text(text, strlen(text));
}

void zcoll_id_make(struct zcoll_id *id)
{
	memset(id, 0, sizeof(*id));
	snprintf(id->text, sizeof(id->text),
		 PREFIX "%016" PRIx64 ":%016" PRIx64 "%016" PRIx64, this_node(),
		 zcoll_random(), zcoll_random());
}

/* An id may have been through a file, and gained a line end. */
static int parse_id(const struct zcoll_id *id, uint64_t *node)
{
	static const char hex[] = "0123456789abcdef";
	const char *digits = id->text + strlen(PREFIX);
	const char *rest = id->text + ID_LEN;

	if (!memchr(id->text, '\0', sizeof(id->text)) ||
	    strncmp(id->text, PREFIX, strlen(PREFIX)) != 0 ||
	    strspn(digits, hex) != NODE_DIGITS || digits[NODE_DIGITS] != ':' ||
	    strspn(digits + NODE_DIGITS + 1, hex) != SECRET_DIGITS ||
	    rest[strspn(rest, " \t\r\n")])
		return zcoll_error(
			-EINVAL,
			"init: the root id is not one that zcoll_id_create made in this version");
	*node = strtoull(digits, NULL, 16);
	return 0;
}

static int check_same_node(const struct zcoll_id *id, const char *whose)
{
	uint64_t here = this_node(), there;
	int err = parse_id(id, &there);

	if (!err && here && there && here != there)
		return zcoll_error(
			-EOPNOTSUPP,
			"init: %s is on another node, and this version of zcoll works within one",
			whose);
	return err;
}

static int spread_id(const struct zcoll_init_opts *opts, struct zcoll_id *id)
{
	struct zcoll_id *all = calloc(opts->nr_ranks, sizeof(*all));
	int err;

	if (!all)
		return zcoll_no_memory();
	zcoll_id_make(id);
	err = opts->allgather(id, all, sizeof(*id), opts->allgather_arg);
	if (err)
		err = zcoll_error(
			-EIO, "init: the caller's allgather returned %d", err);
	else if (memcmp(&all[opts->rank], id, sizeof(*id)) != 0)
		err = zcoll_error(
			-EINVAL,
			"init: the caller's allgather did not put this rank's bytes in block %d",
			opts->rank);
	for (int rank = 0; !err && rank < opts->nr_ranks; rank++) {
		char whose[32];

		snprintf(whose, sizeof(whose), "rank %d", rank);
		if (strncmp(all[rank].text, id->text,
			    strlen(PREFIX) + NODE_DIGITS) != 0)
			err = check_same_node(&all[rank], whose);
	}
	*id = all[0];
	free(all);
	return err;
}

int zcoll_identity_from_opts(const struct zcoll_init_opts *opts,
			     struct zcoll_identity *identity)
{
	struct zcoll_id id;
	int err;

	if (opts->id && opts->allgather)
		return zcoll_error(
			-EINVAL, "init: give an id or an allgather, not both");
	if (opts->nr_ranks < 1 || opts->nr_ranks > ZCOLL_MAX_LOCAL_RANKS)
		return zcoll_error(-EINVAL,
				   "init: nr_ranks is %d, not from 1 to %d",
				   opts->nr_ranks, ZCOLL_MAX_LOCAL_RANKS);
	if (opts->rank < 0 || opts->rank >= opts->nr_ranks)
		return zcoll_error(-EINVAL, "init: rank %d is not from 0 to %d",
				   opts->rank, opts->nr_ranks - 1);
	if (opts->id)
		id = *opts->id;
	err = opts->id ? check_same_node(&id, "the root id's creator") :
			 spread_id(opts, &id);
	if (err)
		return err;
	identity->rank = opts->rank;
	identity->size = opts->nr_ranks;
	/* Messages show a job's name, so it must not be the secret. */
	snprintf(identity->job, sizeof(identity->job), "root id %016" PRIx64,
		 hash_text(id.text, ID_LEN));
	return 0;
}
