/* SPDX-License-Identifier: MIT */
/*
 * A rank's control block holds all that the rank shares for one communicator.
 * It lies in the rank's arena. Only the owner writes to it, and peers map it
 * read-only.
 *
 * Collectives proceed in rounds, numbered by a step that is the same on all
 * ranks. In a round each rank fills its slot and stage of that step's parity,
 * posts the step with a release store, and waits for every other rank's step.
 * It may then read their slots and stages until it posts the next step. So when
 * a rank has finished round s + 1, nobody reads what it wrote for round s. Two
 * slots and two stages are therefore enough, with no closing barrier.
 */
#ifndef ZCOLL_CORE_BLOCK_H
#define ZCOLL_CORE_BLOCK_H

#include <sched.h>

#include "base/error.h"
#include "base/tuning.h"
#include "topo/place.h"
#include "boot/unix_bootstrap.h"
#include "zerocopy/export.h"
#include "core/call.h"
#include "base/recorder_layout.h"

/* The hardware fetches lines in pairs, so writers are kept two lines apart. */
#define ZCOLL_APART ALIGNED(2 * CACHE_LINE)

/* An input up to this long travels in the slot, in a single round. */
#define ZCOLL_SMALL_BYTES (2 * KIB)
#define ZCOLL_INLINE_BYTES 32
#define ZCOLL_ANSWER_BYTES (64 * KIB)
#define ZCOLL_MAX_STAGE_BYTES ((ZCOLL_MAX_LOCAL_RANKS + 1) * ZCOLL_MIN_LANE)
#define ZCOLL_STAGING_BYTES (ZCOLL_ANSWER_BYTES + 2 * ZCOLL_MAX_STAGE_BYTES)

/* Flipped in a posted step when its owner fails before the round is over. */
#define ZCOLL_WITHDRAWN 0x80000000U

/*
 * Set in the free lowest bit of &zcoll_slot.history if &zcoll_call.overwrites.
 */
#define ZCOLL_OVERWRITES 1U

#define ZCOLL_RING_SLOTS 64

enum zcoll_side {
	ZCOLL_SIDE_IN,
	ZCOLL_SIDE_OUT,
	ZCOLL_NR_SIDES
};

/**
 * struct zcoll_report - a rank's part in choosing; see coll/node/choice/choice.h
 * @with: the cost that it has measured with the change on trial, or 0
 * @without: and without that change
 * @options: those of this call that all ranks must have
 * @in_library: its input, if any, is in library memory
 */
struct zcoll_report {
	uint32_t with;
	uint32_t without;
	uint16_t options;
	bool in_library;
};

/**
 * struct zcoll_slot - what a rank contributes to one round
 * @step: the last round of this parity that the rank has posted
 * @history: &zcoll_node.history, with ZCOLL_OVERWRITES. This and the following
 *           fields are set only in the first round of a call.
 * @scale: the factor for ZCOLL_PREMUL_SUM
 * @tiny: an input that fits in the same cache line as @step
 * @refs: for a large call, where its buffers are
 * @input: the first of @refs, and the only one in a first round
 * @report: in the first round of a large call
 * @small: an input of up to ZCOLL_SMALL_BYTES
 */
struct zcoll_slot {
	uint32_t step;
	uint32_t history;
	struct zcoll_signature signature;
	union zcoll_scale scale;
	union {
		char tiny[ZCOLL_INLINE_BYTES];
		struct zcoll_ref refs[ZCOLL_NR_SIDES];
		struct {
			struct zcoll_ref input;
			struct zcoll_report report;
		};
	};
	char small[ZCOLL_SMALL_BYTES];
} ZCOLL_APART;

_Static_assert(offsetof(struct zcoll_slot, small) == CACHE_LINE,
	       "the head of a slot is one cache line");

/**
 * struct zcoll_tree_slot - a leader's summary of its subtree; see tree.h
 * @step: the last round of this parity that the whole subtree has posted
 * @differs: the subtree's signatures or histories are not all the same
 * @signature: the common signature, unless @differs
 * @tiny: the subtree's partial results, if they fit
 * @history: the common history, unless @differs
 *
 * In a relay slot, @step, @differs and @tiny are copies of those of rank 0.
 */
struct zcoll_tree_slot {
	uint32_t step;
	uint32_t differs;
	struct zcoll_signature signature;
	char tiny[ZCOLL_INLINE_BYTES];
	uint32_t history;
} ZCOLL_APART;

/**
 * struct zcoll_ring_slot - a giver's part in a call that may return early
 * @stamp: identifies the call, and is stored last; see slot_ring.h
 * @signature: the call's, with the giver's own count
 * @history: &zcoll_node.history, this call included
 * @large: the input is too large to be posted here; see early.c
 * @in_chunk: the payload is at @address in the giver's arena, and not in
 *            @payload
 */
struct zcoll_ring_slot {
	uint64_t stamp;
	struct zcoll_signature signature;
	uint32_t history;
	bool large;
	bool in_chunk;
	union {
		uint64_t address;
		char payload[ZCOLL_INLINE_BYTES + CACHE_LINE];
	};
} ZCOLL_APART;

/**
 * struct zcoll_progress - how far a rank is with calls that may return early
 * @done: the last such call that it has finished; it no longer reads the slots
 *        of that call or of earlier ones
 * @overflowed: the last call that it posted in its overflow ring
 * @overflow: the arena address of that ring
 * @waiting: identifies the call of its last slow wait; see early/check.c
 * @on_network: across nodes, where no call returns early: it is in a network phase
 */
struct zcoll_progress {
	uint64_t done;
	uint64_t overflowed;
	uint64_t overflow;
	uint64_t waiting;
	bool on_network;
} ZCOLL_APART;

/* A reader's request that @owner stage a range. Pending while @serial is odd. */
struct zcoll_fallback_request {
	uint32_t serial;
	int32_t owner;
	uint32_t side;
	uint32_t len;
	uint64_t offset;
};

/**
 * struct zcoll_state - the cache line that peers check, which seldom changes
 * @tag: &zcoll_shm_addr.tag while the owner uses the block, its complement once
 *       the owner has left, and anything else once the memory has been reused
 * @error: a negative errno once the owner has failed; a release store after the
 *         message in its communicator record
 * @sleepers: how many of the owner's threads must be woken when this
 *            communicator makes progress
 * @refused: the direct paths by which the owner cannot read
 * @staging: the arena address of its staging memory, during a call that uses it
 * @answered: the rank and serial of the fallback request whose data is in the
 *            answer buffer
 * @fallback: the owner's own request to another rank
 */
struct zcoll_state {
	uint64_t tag;
	int32_t error;
	uint32_t sleepers;
	uint32_t refused;
	uint64_t staging;
	uint64_t answered;
	struct zcoll_fallback_request fallback;
} ZCOLL_APART;

/**
 * struct zcoll_profile - what a rank publishes before the first round
 * @cpus: its CPU affinity, with that of its parallel-for
 * @quota: the CPUs that its cgroup allows
 * @listed: its ZCOLL_PATHS
 * @flags: its &zcoll_settings.flags
 * @by_placement: its &zcoll_settings.by_placement
 * @autotune: its &zcoll_settings.autotune
 * @threads_fixed: its &zcoll_settings.threads_fixed
 * @threads: its &zcoll_settings.threads as it was given, and at least 1
 * @rivals: threads of other ranks that it has met on @cpus before
 * @tuning: the thresholds; only those of rank 0 count
 * @fixed: the options that are not to be tried
 * @probe: the virtual address of its tag, which peers read to test path cma
 * @status_offset: where the status area of its context is in the domain
 * @reasons: for each direct path that it has refused, why
 */
struct zcoll_profile {
	cpu_set_t cpus;
	uint32_t quota;
	uint32_t listed;
	uint32_t flags;
	bool by_placement;
	uint8_t autotune;
	bool threads_fixed;
	uint32_t threads;
	uint32_t rivals;
	struct zcoll_tuning tuning;
	uint32_t fixed;
	uint64_t probe;
	uint64_t status_offset;
	char reasons[ZCOLL_PATH_DMA + 1][160];
};

struct zcoll_rank_set {
	uint64_t words[ZCOLL_MAX_LOCAL_RANKS / 64];
};

static inline void zcoll_rank_set_add(struct zcoll_rank_set *set, int rank)
{
	set->words[rank / 64] |= UINT64_C(1) << rank % 64;
}

static inline bool zcoll_rank_set_has(const struct zcoll_rank_set *set,
				      int rank)
{
	return set->words[rank / 64] >> rank % 64 & 1;
}

enum {
	ZCOLL_ABSENT,
	ZCOLL_PRESENT,
	ZCOLL_SCANNING,
	ZCOLL_PROPOSED
};

/*
 * A rank's state in coll/node/shrink.c. One release store to @stage publishes
 * @shm_addr, and a later one @survivors.
 */
struct zcoll_shrink_slot {
	uint32_t stage;
	struct zcoll_shm_addr shm_addr;
	struct zcoll_rank_set survivors;
};

/**
 * struct zcoll_table - the layout of a rank's input in an uneven call
 * @total: the length of the input
 * @longest: the length of its longest block for another rank
 * @bounds: as &zcoll_call.in_bounds, if it has a block for each rank
 *
 * The table is written before the first round. An uneven call always has a
 * closing round, so one table is enough: peers may read it until they post that
 * round.
 */
struct zcoll_table {
	size_t total;
	size_t longest;
	size_t bounds[ZCOLL_MAX_LOCAL_RANKS + 1];
} ZCOLL_APART;

/*
 * @iface_addr belongs to the p2p context; see &struct zcoll_local_peer. Neither
 * @table nor @ring is cleared, so they cost no page until they are used. Rank 0
 * publishes @place_map with its profile; peers read it before they post a round.
 */
struct zcoll_block {
	struct zcoll_state state;
	struct zcoll_slot slots[2];
	struct zcoll_tree_slot tree_slots[2];
	struct zcoll_tree_slot relay_slots[2];
	struct zcoll_progress progress;
	uint64_t iface_addr;
	struct zcoll_profile profile;
	struct zcoll_shrink_slot shrink_slot;
	struct zcoll_comm_record comm_record ZCOLL_APART;
	union {
		struct zcoll_table table;
		struct zcoll_place_map place_map;
	};
	struct zcoll_ring_slot ring[ZCOLL_RING_SLOTS];
};

#endif /* ZCOLL_CORE_BLOCK_H */
