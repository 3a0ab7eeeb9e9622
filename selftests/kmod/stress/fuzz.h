/* SPDX-License-Identifier: MIT */
/*
 * The fuzzer's threads share descriptors, memory and what they have learnt, with
 * no lock: their races are part of the input. All that a move may unmap lies at
 * fixed addresses, and a move that faults is abandoned.
 */
#ifndef SELFTESTS_KMOD_STRESS_FUZZ_H
#define SELFTESTS_KMOD_STRESS_FUZZ_H

#include "../../harness/kmod/end.h"
#include "stress.h"

#define NR_IOCTLS (_IOC_NR(ZCOLL_IOC_RDMA_DESTROY) + 1)
#define NR_OPCODES (ZCOLL_SQE_TRACE + 1)

#define NR_CONTEXTS 3
#define CONTEXT_FD(n) (100 + (n))
#define DOMAIN_FD 110
#define NR_KNOWN 4

#define ARENA ((char *)0x200000000000)
#define ARENA_PAGES 64
#define VIEW(n) (ARENA + (1 + (n)) * (size_t)(1 << 30))
#define RING(n) VIEW(NR_KNOWN + (n))

struct known_region {
	uint64_t id;
	uint64_t length;
};

struct known_key {
	uint32_t key;
	uint32_t length;
	uint64_t remote;
};

struct known {
	struct zcoll_ring_setup ring;
	uint32_t port;
	uint32_t connections[2];
	struct known_region regions[NR_KNOWN];
	struct known_key key;
};

/* What has succeeded, in memory that outlives each round. */
struct score {
	unsigned long moves;
	unsigned long ioctls[NR_IOCTLS];
	unsigned long opcodes[NR_OPCODES];
	unsigned long dumps;
};

/* After those of our contexts comes what is true of a bystander's. */
extern volatile struct known known[NR_CONTEXTS + 1];
extern struct score *score;
/* Set while the scene is built. */
extern bool well_behaved;

static inline void count(unsigned long *counter)
{
	__atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
}

static inline int any_context(void)
{
	return (int)below(NR_CONTEXTS);
}

/* @context's mostly, and else anyone's. */
static inline volatile struct known *near(int context)
{
	return &known[well_behaved || !one_in(8) ? context :
						   (int)below(NR_CONTEXTS + 1)];
}

/* Now and then, damages a field of a structure that would be right. */
void mutate(void *data, size_t size);

/* fuzz_ioctl.c */
int fuzz_command(int context, unsigned long code, void *arg, size_t size);
void fuzz_new_domain(int context);
void fuzz_reopen(int context);
void fuzz_register(int context);
void fuzz_region(int context);
void fuzz_connect(int context);
void fuzz_disconnect(int context);

/* fuzz_ring.c */
void fuzz_ring_setup(int context);
void fuzz_submit(int context);
void fuzz_reap(int context);
void fuzz_cancel(int context);
void fuzz_scribble(int context);

/* fuzz_memory.c */
void fuzz_arena_open(void);
void fuzz_arena(int context);
void fuzz_view(int context);
void fuzz_fork(int context);

/* fuzz_netlink.c */
void fuzz_netlink(int context);

#endif /* SELFTESTS_KMOD_STRESS_FUZZ_H */
