/* SPDX-License-Identifier: MIT */
/*
 * A rank's control block: all that it shares for one communicator. It lies in
 * the rank's arena. Only the owner writes to it, and peers map it read-only.
 *
 * Everything happens in rounds, numbered by a step that is the same on all
 * ranks. In a round each rank fills its slot and stage of that step's parity,
 * posts the step with a release store, and waits for every other rank's. It may
 * then read their slots and stages until it posts the next step. So when a rank
 * has finished round s + 1, nobody reads what it wrote for round s, and two of
 * each are enough without any closing barrier.
 */
#ifndef ZCOLL_CORE_BLOCK_H
#define ZCOLL_CORE_BLOCK_H

#include <sched.h>

#include "base/error.h"
#include "base/tuning.h"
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

/* Flipped in a posted step when its owner fails before the round is over. */
#define ZCOLL_WITHDRAWN 0x80000000U

/* In &zcoll_slot.history, whose lowest bit is free: see &zcoll_call.overwrites. */
#define ZCOLL_OVERWRITES 1U

#define ZCOLL_RING_SLOTS 64

enum zcoll_side {
	ZCOLL_SIDE_IN,
	ZCOLL_SIDE_OUT,
	ZCOLL_NR_SIDES
};

/**
 * struct zcoll_slot - a rank's part in one round
 * @step: the last round of this parity that it posted
 * @history: &zcoll_node.history, with ZCOLL_OVERWRITES. Like all that follows, it
 *           is set in the first round of a call only.
 * @signature: of the call
 * @scale: for ZCOLL_PREMUL_SUM
 * @tiny: an input that fits in the same cache line as @step
 * @refs: or where the buffers of a large call are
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
	};
	char small[ZCOLL_SMALL_BYTES];
} ZCOLL_APART;

_Static_assert(offsetof(struct zcoll_slot, small) == CACHE_LINE,
	       "the head of a slot is one cache line");

/**
 * struct zcoll_tree_slot - a leader's word for the ranks below it; see tree.h
 * @step: the last round of this parity in which they have all posted
 * @differs: their signatures or histories are not all the same
 * @signature: else that is this one
 * @tiny: what they fold to, if it fits
 * @history: theirs, unless @differs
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
 * @stamp: says which call; stored last. See slot_ring.h.
 * @signature: with the giver's own count
 * @history: &zcoll_node.history, this call included
 * @large: the input is not here; see early.c
 * @in_chunk: the payload is at @address in the giver's arena, and not in @payload
 * @address: see @in_chunk
 * @payload: likewise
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
 * @done: the last of them that it has finished; it reads no slot up to that one
 * @overflowed: the last that it posted in its overflow ring
 * @overflow: the arena address of that ring
 * @waiting: the call of its last slow wait; see early_check.c
 */
struct zcoll_progress {
	uint64_t done;
	uint64_t overflowed;
	uint64_t overflow;
	uint64_t waiting;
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
 * struct zcoll_state - the line that peers check; it seldom changes
 * @tag: the card's while the owner uses the block, its complement once it has
 *       left, and anything else once the memory is used for something new
 * @error: a negative errno once the owner has failed; set after the message
 * @sleepers: its threads that want the bell rung when this communicator moves
 * @refused: the direct paths by which it cannot read
 * @staging: the arena address of its staging memory, during a call that uses it
 * @answered: the rank and serial of the plea that the answer buffer holds
 * @fallback: its own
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
 * struct zcoll_profile - what a rank says of itself before the first round
 * @cpus: its affinity
 * @quota: the CPUs that its cgroup allows
 * @listed: its ZCOLL_PATHS
 * @flags: its &zcoll_settings.flags
 * @tuning: what it would use
 * @probe: the virtual address of its tag, to try path cma on
 * @status_offset: of its context in the domain
 * @reasons: why each direct path is among those it has refused
 */
struct zcoll_profile {
	cpu_set_t cpus;
	uint32_t quota;
	uint32_t listed;
	uint32_t flags;
	struct zcoll_tuning tuning;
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

/* For shrink.c. A release store to @stage publishes @shm_addr, then @survivors. */
struct zcoll_shrink_slot {
	uint32_t stage;
	struct zcoll_shm_addr shm_addr;
	struct zcoll_rank_set survivors;
};

/**
 * struct zcoll_table - a rank's input in an uneven call
 * @total: its bytes
 * @longest: of its blocks for other ranks
 * @bounds: as &zcoll_call.in_bounds, if it has a block for each rank
 *
 * Written before the first round. Such a call always has a closing round, so one
 * table is enough, and peers may read it until they post that.
 */
struct zcoll_table {
	size_t total;
	size_t longest;
	size_t bounds[ZCOLL_MAX_LOCAL_RANKS + 1];
} ZCOLL_APART;

/*
 * @iface_addr is the mailbox's; see &struct zcoll_neighbour. Neither @table nor @ring is
 * cleared, so they cost no page until they are used.
 */
struct zcoll_block {
	struct zcoll_state state;
	struct zcoll_slot slots[2];
	struct zcoll_tree_slot tree_slots[2];
	struct zcoll_progress progress;
	uint64_t iface_addr;
	struct zcoll_profile profile;
	struct zcoll_shrink_slot shrink_slot;
	char message[ZCOLL_MESSAGE_SIZE];
	struct zcoll_comm_record comm_record ZCOLL_APART;
	struct zcoll_table table;
	struct zcoll_ring_slot ring[ZCOLL_RING_SLOTS];
};

#endif /* ZCOLL_CORE_BLOCK_H */
