// SPDX-License-Identifier: MIT
/*
 * Starts a node, by bootstrap or from another node, and works out which paths
 * it can use and how it waits.
 */
#include <stdio.h>

#include "base/clock.h"
#include "topo/cpus.h"
#include "topo/hardware.h"
#include "topo/tuning_load.h"
#include "mem/numa.h"
#include "coll/node/levels/levels.h"
#include "coll/node/setup.h"
#include "coll/node/round.h"
#include "coll/node/tree/fold.h"

/* A few microseconds: more than a cache line takes between any two cores. */
#define FAST_SPINS 8192

static unsigned int allowed_paths(unsigned int listed)
{
	return (listed ? listed : ~0U) & ZCOLL_DIRECT_PATHS;
}

/* A reader uses the path that the owner chose, so any rank's setting counts. */
static bool anyone_allows(const struct zcoll_node *node, unsigned int paths)
{
	for (int rank = 0; rank < node->size; rank++)
		if (allowed_paths(node->blocks[rank]->profile.listed) & paths)
			return true;
	return false;
}

/* The reason that peers see is this thread's last error message. */
static void refuse(struct zcoll_node *node, enum zcoll_path path)
{
	struct zcoll_block *mine = node->mine;

	snprintf(mine->profile.reasons[path], sizeof(mine->profile.reasons[0]),
		 "%s", zcoll_last_error());
	store_release(&mine->state.refused, mine->state.refused | BIT(path));
}

static int probe_cma(const struct zcoll_node *node, int rank)
{
	const struct zcoll_member *member = &node->members[rank];
	uintptr_t address = node->blocks[rank]->profile.probe;
	uint64_t tag = 0;
	struct iovec local = { &tag, sizeof(tag) };
	struct iovec remote = { (void *)address, sizeof(tag) };
	int err;

	if (member->peer->pid <= 0)
		return zcoll_error(-ESRCH,
				   "rank %d is in another PID namespace", rank);
	err = zcoll_peer_read(member->peer, &local, &remote, 1);
	if (!err && tag != member->tag)
		err = -ESRCH;
	if (err)
		zcoll_set_error("process_vm_readv on rank %d: %s", rank,
				strerror(-err));
	return err;
}

static void try_cma(struct zcoll_node *node)
{
	if (!anyone_allows(node, BIT(ZCOLL_PATH_CMA)))
		return;
	for_each_peer(rank, node) {
		if (probe_cma(node, rank)) {
			refuse(node, ZCOLL_PATH_CMA);
			return;
		}
	}
}

static void refuse_module(struct zcoll_node *node)
{
	refuse(node, ZCOLL_PATH_PIN);
	refuse(node, ZCOLL_PATH_DMA);
}

/* Unless dma is listed, the ring is made only when a call needs it. */
static void try_dma(struct zcoll_node *node)
{
	if (!node->domain || !anyone_allows(node, BIT(ZCOLL_PATH_DMA)))
		return;
	if (zcoll_device_channels(node->domain->context_fd) < 0 ||
	    ((node->settings.paths & BIT(ZCOLL_PATH_DMA)) &&
	     zcoll_cq_open(node->domain)))
		refuse(node, ZCOLL_PATH_DMA);
}

static void enter_domain(struct zcoll_node *node,
			 const struct zcoll_unix_bootstrap *bootstrap)
{
	uint64_t members = 0;
	int err;

	/* Rank 0 has yet to see the others' profiles. */
	if (node->rank ? !anyone_allows(node, ZCOLL_MODULE_PATHS) :
			 !(bootstrap->paths & ZCOLL_MODULE_PATHS))
		return;
	for (int rank = 0; rank < node->size; rank++)
		members += hash_mix(0, bootstrap->shm_addrs[rank].process);
	if (node->rank == 0)
		err = zcoll_domain_create(members, &node->domain);
	else if (bootstrap->domain_fd >= 0)
		err = zcoll_domain_join(bootstrap->domain_id, members,
					bootstrap->domain_fd, &node->domain);
	else
		return; /* rank 0 has refused, and says why */
	/*
	 * Whoever loaded the module expects it to be used, so say that it is
	 * not.
	 */
	if (err == -EPROTONOSUPPORT && !node->settings.paths)
		zcoll_notice("%s; going on without it", zcoll_last_error());
	if (err)
		refuse_module(node);
	else
		node->mine->profile.status_offset = node->domain->status_offset;
}

/* The first rank that cannot read by @path, or -1. */
static int find_refuser(const struct zcoll_node *node, enum zcoll_path path)
{
	for (int rank = 0; rank < node->size; rank++)
		if (load_acquire(&node->blocks[rank]->state.refused) &
		    BIT(path))
			return rank;
	return -1;
}

static int open_peer_context(struct zcoll_node *node, int rank,
			     uint64_t status_offset)
{
	struct zcoll_member *member = &node->members[rank];
	int err = zcoll_peer_context_get(node->domain, status_offset,
					 &member->peer_context);

	for (int side = 0; side < ZCOLL_NR_SIDES; side++)
		member->imports[side].context = member->peer_context;
	return err;
}

static void open_peer_contexts(struct zcoll_node *node)
{
	if (!node->domain || find_refuser(node, ZCOLL_PATH_PIN) >= 0)
		return;
	for_each_peer(rank, node) {
		if (open_peer_context(
			    node, rank,
			    node->blocks[rank]->profile.status_offset)) {
			refuse_module(node);
			return;
		}
	}
}

/* Every rank finds the same fault. Paths between nodes are lib/comm's to check. */
static int check_listed_paths(const struct zcoll_node *node)
{
	unsigned int listed = 0;

	for (int rank = 0; rank < node->size; rank++)
		listed |= node->blocks[rank]->profile.listed;
	for (int path = 0; path <= ZCOLL_PATH_DMA; path++) {
		int refuser = find_refuser(node, path);

		if ((listed & BIT(path)) && refuser >= 0)
			return zcoll_error(
				-EOPNOTSUPP,
				"ZCOLL_PATHS lists %s, which rank %d cannot use: %s",
				zcoll_path_name(path), refuser,
				node->blocks[refuser]->profile.reasons[path]);
	}
	return 0;
}

/* Uses only the profiles, so that all ranks get the same answer. */
static void count_cpus(struct zcoll_node *node)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_profile *profile =
			&node->blocks[rank]->profile;

		CPU_OR(&cpus, &cpus, &profile->cpus);
		node->throttled |= profile->quota < (unsigned int)node->size;
	}
	node->oversubscribed = node->throttled || CPU_COUNT(&cpus) < node->size;
}

static void find_places(struct zcoll_node *node)
{
	const struct zcoll_place_map *map = &node->blocks[0]->place_map;

	for (int rank = 0; rank < node->size; rank++)
		node->members[rank].place = zcoll_place_of(
			map, rank, &node->blocks[rank]->profile.cpus);
	node->nr_sockets = map->counts[ZCOLL_LEVEL_SOCKET];
	node->memory_node =
		zcoll_memory_node_of(map, &node->mine->profile.cpus);
}

static void mark_remote_members(struct zcoll_node *node)
{
	struct zcoll_member *members = node->members;

	for_each_peer(rank, node)
		members[rank].remote = zcoll_places_remote(
			members[node->rank].place, members[rank].place);
}

static void size_stages(struct zcoll_node *node)
{
	/* Where a round costs a context switch, fewer rounds are worth more. */
	if (!node->oversubscribed)
		node->lane = min_size(node->lane, node->tuning.lane);
	node->lane =
		max_size(node->lane,
			 zcoll_threads_lane(node, zcoll_threads_agree(node)));
	node->stage_bytes = node->lane * (node->size + 1);
	if (node->size == 2)
		node->stage_bytes =
			max_size(node->stage_bytes, ZCOLL_MAX_STAGE_BYTES);
	if (node->tree_mode)
		node->stage_bytes =
			max_size(node->stage_bytes, ZCOLL_FOLD_BYTES);
	node->staging.bytes =
		max_size(ZCOLL_ANSWER_BYTES + 2 * node->stage_bytes,
			 ZCOLL_STAGING_BYTES);
}

/* Where ranks share CPUs, a call's time says more about the scheduler than about it. */
static void fix_options(struct zcoll_node *node)
{
	bool measures = !node->oversubscribed, refuses = node->size == 1;

	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_profile *profile =
			&node->blocks[rank]->profile;

		if (profile->listed)
			node->fixed |= ZCOLL_INPUT_OPTIONS;
		measures |= profile->autotune >= ZCOLL_AUTOTUNE_ON;
		refuses |= profile->autotune == ZCOLL_AUTOTUNE_OFF;
	}
	if (!measures || refuses)
		node->fixed |= ZCOLL_ALL_OPTIONS;
}

/* Makes the node ready for its first round. */
static int settle(struct zcoll_node *node)
{
	/*
	 * The step must differ from the 0 of a fresh slot, and from any step
	 * that an earlier node left in this memory.
	 */
	node->step = (node->members[0].tag >> 34) + 1;
	mark_remote_members(node);
	node->spins = node->oversubscribed ? 0 : FAST_SPINS;
	node->polls = (node->settings.flags & ZCOLL_NEVER_SLEEP) &&
		      !node->oversubscribed;
	node->tree_mode = node->size > ZCOLL_FLAT_RANKS;
	size_stages(node);
	fix_options(node);
	if (!zcoll_levels_init(node))
		node->tree = zcoll_tree_create(node);
	if (!node->tree)
		return zcoll_node_fail(node, -ENOMEM,
				       "%s: rank %d is out of memory",
				       node->settings.made_by, node->rank);
	return 0;
}

/* These choose the protocol of a call, so they cannot be checked within one. */
static int compare_settings(struct zcoll_node *node)
{
	const struct zcoll_profile *first = &node->blocks[0]->profile;

	for (int rank = 1; rank < node->size; rank++) {
		const struct zcoll_profile *other =
			&node->blocks[rank]->profile;

		if (other->flags != first->flags)
			return zcoll_node_fail(
				node, -EPROTO,
				"%s: ranks disagree on flags: rank 0 has %#x, rank %d has %#x",
				node->settings.made_by, first->flags, rank,
				other->flags);
		if (other->by_placement != first->by_placement)
			return zcoll_node_fail(
				node, -EPROTO,
				"%s: ranks disagree on ZCOLL_REDUCE_ORDER: rank %d has placement, rank %d has rank",
				node->settings.made_by,
				first->by_placement ? 0 : rank,
				first->by_placement ? rank : 0);
	}
	return 0;
}

/* Also checks that all ranks have the same members in mind. */
static int synchronize(struct zcoll_node *node)
{
	struct zcoll_call call = {
		.signature.opcode = ZCOLL_OP_INIT,
		.options.timeout_ns = node->settings.timeout_ns,
	};
	int err;

	for (int rank = 0; rank < node->size; rank++)
		call.signature.count =
			hash_mix(call.signature.count, node->members[rank].tag);
	err = zcoll_round_agree(node, &call);
	if (!err)
		zcoll_round_wake(node);
	node->call = NULL;
	return err ?: compare_settings(node);
}

static int negotiate(struct zcoll_node *node)
{
	int err;

	count_cpus(node);
	find_places(node);
	zcoll_arena_place(node->memory_node);
	node->tuning = node->blocks[0]->profile.tuning;
	node->fixed = node->blocks[0]->profile.fixed;
	err = settle(node);
	if (err)
		return err;
	try_cma(node);
	try_dma(node);
	err = synchronize(node);
	if (err)
		return err;
	open_peer_contexts(node);
	err = synchronize(node);
	if (err)
		return err;

	node->paths = allowed_paths(node->settings.paths);
	if (find_refuser(node, ZCOLL_PATH_PIN) >= 0 || !node->domain)
		node->paths &= ~ZCOLL_MODULE_PATHS;
	if (find_refuser(node, ZCOLL_PATH_DMA) >= 0)
		node->paths &= ~BIT(ZCOLL_PATH_DMA);
	return check_listed_paths(node);
}

static int add_peer(void *node, int rank, const struct zcoll_shm_addr *shm_addr,
		    int fd)
{
	return zcoll_node_add_member(node, rank, shm_addr, fd);
}

static int run_bootstrap(struct zcoll_node *node,
			 struct zcoll_unix_bootstrap *bootstrap,
			 const struct zcoll_identity *identity)
{
	const struct zcoll_domain *domain;
	int err;

	*bootstrap = (struct zcoll_unix_bootstrap){
		.identity = identity,
		.deadline = time_add(awake_ns(), node->settings.timeout_ns),
		.arena_fd = node->members[node->rank].peer->arena->fd,
		.add_peer = add_peer,
		.arg = node,
		.paths = allowed_paths(node->settings.paths),
	};
	err = zcoll_unix_bootstrap_gather(bootstrap, &node->shm_addr);
	if (err)
		return err;
	enter_domain(node, bootstrap);
	if (node->rank)
		return 0;
	domain = node->domain;
	return zcoll_unix_bootstrap_share(bootstrap, domain ? domain->id : 0,
					  domain ? domain->fd : -1);
}

/* Only rank 0 looks at the machine, which takes a few files for every CPU. */
static int write_profile(struct zcoll_node *node, int rank, int size)
{
	struct zcoll_block *mine = node->mine;
	struct zcoll_profile *profile = &mine->profile;

	_Static_assert(ZCOLL_MAX_LOCAL_RANKS <= CPU_SETSIZE,
		       "see the place map");
	zcoll_cpus_allowed(&profile->cpus);
	profile->quota = zcoll_cpus_quota();
	zcoll_threads_describe(node);
	if (rank)
		return zcoll_tuning_load(rank, &profile->tuning,
					 &profile->fixed);
	profile->tuning =
		zcoll_caches_tuning(&zcoll_hardware()->our_caches, size);
	return zcoll_tuning_load(rank, &profile->tuning, &profile->fixed) ?:
		       zcoll_place_map_make(&mine->place_map, size);
}

int zcoll_node_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_node **result)
{
	struct zcoll_unix_bootstrap bootstrap;
	struct zcoll_node *node;
	int err;

	/* The control block is made before we learn whether we are bound. */
	zcoll_arena_place(zcoll_numa_current());
	err = zcoll_node_create(settings, name, &node);
	if (err)
		return err;
	err = write_profile(node, identity->rank, identity->size);
	if (err) {
		zcoll_node_destroy(node);
		return err;
	}
	err = zcoll_node_set_size(node, identity->rank, identity->size);
	if (!err) {
		err = run_bootstrap(node, &bootstrap, identity);
		zcoll_unix_bootstrap_close(&bootstrap, err);
	}
	if (err)
		zcoll_node_fail(node, err, "%s: %s", settings->made_by,
				zcoll_last_error());
	else
		err = negotiate(node);
	if (err) {
		zcoll_node_destroy(node);
		return err;
	}
	*result = node;
	return 0;
}

static int inherit(struct zcoll_node *node, const struct zcoll_node *old,
		   const struct zcoll_rank_addr *rank_addrs)
{
	node->paths = old->paths;
	node->tuning = old->tuning;
	node->fixed = old->fixed;
	node->oversubscribed = old->oversubscribed;
	node->throttled = old->throttled;
	node->nr_sockets = old->nr_sockets;
	node->memory_node = old->memory_node;
	for (int rank = 0; rank < node->size; rank++)
		node->members[rank].place =
			old->members[rank_addrs[rank].old_rank].place;
	node->mine->state.refused = load_relaxed(&old->mine->state.refused);
	if (old->domain)
		node->domain = zcoll_domain_get(old->domain);
	for_each_peer(rank, node) {
		const struct zcoll_peer_context *peer_context =
			old->members[rank_addrs[rank].old_rank].peer_context;
		int err = zcoll_node_add_member(node, rank,
						&rank_addrs[rank].shm_addr, -1);

		if (!err && peer_context)
			err = open_peer_context(node, rank,
						peer_context->status_offset);
		if (err)
			return err;
	}
	return 0;
}

int zcoll_node_derive(struct zcoll_node *node, const struct zcoll_node *old,
		      const struct zcoll_rank_addr *rank_addrs, int size)
{
	int rank = 0, err;

	while (rank_addrs[rank].old_rank != old->rank)
		rank++;
	err = zcoll_node_set_size(node, rank, size) ?:
		      inherit(node, old, rank_addrs);
	if (err)
		return zcoll_node_fail(node, err, "%s: rank %d: %s",
				       node->settings.made_by, rank,
				       zcoll_last_error());
	return settle(node) ?: synchronize(node);
}
