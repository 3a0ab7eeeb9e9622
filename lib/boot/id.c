// SPDX-License-Identifier: MIT
/* Making and parsing root ids, and deriving a process's identity from one. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/id.h"
#include "boot/tcp_bootstrap.h"

#define PREFIX "zcoll1:"
#define MAX_ADDRESSES 4
/* Eight groups of four digits, each with the separator that follows it. */
#define ADDRESS_CHARS 40
#define HERITAGE_CHARS (1 + 16 + 4 + 4 + 2 + 1)

enum {
	BY_PLACEMENT = 1,
	SPANS_NODES = 2
};

/* The second word of @secret lets the creator recognize its own id. */
struct fields {
	uint64_t node;
	uint64_t secret[2];
	uint16_t port;
	char addresses[MAX_ADDRESSES * INET6_ADDRSTRLEN];
	struct zcoll_heritage heritage;
};

_Static_assert(sizeof(PREFIX) + 16 + 32 + 4 + 3 +
			       MAX_ADDRESSES * ADDRESS_CHARS + HERITAGE_CHARS <
		       sizeof(struct zcoll_id),
	       "room for all fields");

static uint64_t seal(uint64_t word)
{
	static uint64_t key;
	uint64_t none = 0;

	if (!load_relaxed(&key))
		__atomic_compare_exchange_n(&key, &none, zcoll_random(), false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	/* Mix in the pid, since a forked child inherits the key. */
	return hash_mix(hash_mix(word, load_relaxed(&key)), getpid());
}

void zcoll_id_make(struct zcoll_id *id)
{
	struct zcoll_address addresses[MAX_ADDRESSES];
	size_t nr = zcoll_inet_own(addresses, MAX_ADDRESSES);
	uint64_t word = zcoll_random();
	char ip[ZCOLL_ADDRESS_TEXT];

	memset(id, 0, sizeof(*id));
	snprintf(id->text, sizeof(id->text),
		 PREFIX "%016" PRIx64 ":%016" PRIx64 "%016" PRIx64 ":%04x:",
		 zcoll_this_node(), word, seal(word),
		 nr ? zcoll_inet_free_port() : 0);
	for (size_t i = 0; i < nr; i++)
		zcoll_append(id->text, sizeof(id->text), "%s%s", i ? "," : "",
			     zcoll_address_format_ip(&addresses[i], ip));
}

void zcoll_id_add_heritage(struct zcoll_id *id,
			   const struct zcoll_heritage *heritage)
{
	zcoll_append(id->text, sizeof(id->text),
		     "/%016" PRIx64 "%04zx%04x%02x%x", heritage->timeout_ns,
		     heritage->nr_members, heritage->paths, heritage->flags,
		     (heritage->by_placement ? BY_PLACEMENT : 0) |
			     (heritage->spans_nodes ? SPANS_NODES : 0));
}

/* Consumes @digits hex digits, and then @end unless that is 0. */
static bool take_hex(const char **text, size_t digits, char end,
		     uint64_t *value)
{
	char word[17] = "";

	if (strspn(*text, "0123456789abcdef") < digits ||
	    (end && (*text)[digits] != end))
		return false;
	memcpy(word, *text, digits);
	*value = strtoull(word, NULL, 16);
	*text += digits + !!end;
	return true;
}

static bool take_heritage(const char **text, struct zcoll_heritage *heritage)
{
	uint64_t nr_members, paths, flags, bits;

	if (**text != '/')
		return true;
	++*text;
	if (!take_hex(text, 16, 0, &heritage->timeout_ns) ||
	    !take_hex(text, 4, 0, &nr_members) ||
	    !take_hex(text, 4, 0, &paths) || !take_hex(text, 2, 0, &flags) ||
	    !take_hex(text, 1, 0, &bits))
		return false;
	heritage->nr_members = nr_members;
	heritage->paths = paths;
	heritage->flags = flags;
	heritage->by_placement = bits & BY_PLACEMENT;
	heritage->spans_nodes = bits & SPANS_NODES;
	return nr_members && heritage->timeout_ns &&
	       paths < BIT(ZCOLL_PATH_OFI + 1);
}

/* An id may have been through a file, and gained a line end. */
static bool parse(const struct zcoll_id *id, struct fields *fields)
{
	const char *text = id->text + strlen(PREFIX);
	uint64_t port;
	size_t len;

	*fields = (struct fields){ 0 };
	if (!memchr(id->text, '\0', sizeof(id->text)) ||
	    strncmp(id->text, PREFIX, strlen(PREFIX)) != 0 ||
	    !take_hex(&text, 16, ':', &fields->node) ||
	    !take_hex(&text, 16, 0, &fields->secret[0]) ||
	    !take_hex(&text, 16, ':', &fields->secret[1]) ||
	    !take_hex(&text, 4, ':', &port))
		return false;
	len = strspn(text, "0123456789abcdef.:,");
	if (len >= sizeof(fields->addresses))
		return false;
	fields->port = port;
	memcpy(fields->addresses, text, len);
	text += len;
	return take_heritage(&text, &fields->heritage) &&
	       !text[strspn(text, " \t\r\n")];
}

bool zcoll_id_heritage(const struct zcoll_id *id,
		       struct zcoll_heritage *heritage)
{
	struct fields fields;

	if (!parse(id, &fields) || !fields.heritage.nr_members)
		return false;
	*heritage = fields.heritage;
	return true;
}

bool zcoll_id_is_local(const struct zcoll_id *id)
{
	struct fields fields;

	return !parse(id, &fields) || fields.node == zcoll_this_node();
}

uint16_t zcoll_id_port(const struct zcoll_id *id)
{
	struct fields fields;

	return parse(id, &fields) ? fields.port : 0;
}

int zcoll_id_take(const struct zcoll_id *id, struct zcoll_identity *identity)
{
	bool local = zcoll_id_is_local(id);
	struct fields fields;

	if (!parse(id, &fields))
		return zcoll_error(
			-EINVAL,
			"init: the root id is not one that zcoll_id_create made in this version");
	if (!local || !fields.port)
		identity->extent = local ? ZCOLL_ONE_NODE : ZCOLL_MANY_NODES;
	if (fields.port && fields.heritage.spans_nodes)
		identity->extent = ZCOLL_MANY_NODES;
	if (!local && !fields.port)
		return zcoll_error(
			-EOPNOTSUPP,
			"init: the root id's creator is on another node, which has no network address");
	identity->is_server = local &&
			      fields.secret[1] == seal(fields.secret[0]);
	identity->port = fields.port;
	snprintf(identity->server_names, sizeof(identity->server_names), "%s",
		 local ? "127.0.0.1,::1" : fields.addresses);
	identity->secret = fields.secret[0];
	identity->secret_is_id = true;
	/* Messages show a job's name, so it must not be the secret. */
	snprintf(identity->job, sizeof(identity->job), "root id %016" PRIx64,
		 fields.secret[1]);
	return 0;
}

/* Every rank makes an id, which names its node, and all use that of rank 0. */
static int broadcast_id(const struct zcoll_init_opts *opts, struct zcoll_id *id,
			enum zcoll_extent_of_job *extent)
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
	*extent = ZCOLL_ONE_NODE;
	for (int rank = 0; rank < opts->nr_ranks; rank++)
		if (memcmp(all[rank].text, id->text, strlen(PREFIX) + 16) != 0)
			*extent = ZCOLL_MANY_NODES;
	*id = all[0];
	free(all);
	return err;
}

int zcoll_identity_from_opts(const struct zcoll_init_opts *opts,
			     struct zcoll_identity *identity)
{
	struct zcoll_id id;
	int err = 0;

	if (opts->id && opts->allgather)
		return zcoll_error(
			-EINVAL, "init: give an id or an allgather, not both");
	if (opts->nr_ranks < 1 || opts->nr_ranks > ZCOLL_MAX_RANKS)
		return zcoll_error(-EINVAL,
				   "init: nr_ranks is %d, not from 1 to %d",
				   opts->nr_ranks, ZCOLL_MAX_RANKS);
	if (opts->rank < 0 || opts->rank >= opts->nr_ranks)
		return zcoll_error(-EINVAL, "init: rank %d is not from 0 to %d",
				   opts->rank, opts->nr_ranks - 1);
	*identity = (struct zcoll_identity){
		.rank = opts->rank,
		.size = opts->nr_ranks,
		.extent = ZCOLL_ANY_NODES,
	};
	if (opts->id)
		id = *opts->id;
	else
		err = broadcast_id(opts, &id, &identity->extent);
	if (!err)
		err = zcoll_id_take(&id, identity);
	if (identity->size == 1)
		identity->extent = ZCOLL_ONE_NODE;
	return err ?: zcoll_identity_check_size(identity, "nr_ranks");
}
