// SPDX-License-Identifier: MIT
/* The fuzzer's rings. An entry's user data is its opcode. */
#include <poll.h>

#include "fuzz.h"

static volatile struct zcoll_ring_indices *indices_of(int context)
{
	return (void *)RING(context);
}

void fuzz_ring_setup(int context)
{
	struct zcoll_ring_setup setup = { .sq_entries = 8 << below(3),
					  .cq_entries = 32 << below(3) };

	if (fuzz_command(context, ZCOLL_IOC_RING_SETUP, &setup, sizeof(setup)))
		return;
	known[context].ring = setup;
	if (mmap(RING(context), setup.bytes, PROT_RW, MAP_SHARED | MAP_FIXED,
		 CONTEXT_FD(context), 0) == MAP_FAILED)
		munmap(RING(context), setup.bytes);
}

/* Shortens @length to what a region has from there on. */
static uint64_t some_place(int context, uint32_t *length)
{
	struct known_region region = any_of(near(context)->regions);
	uint64_t offset = below(region.length ?: 1) &
			  (one_in(3) ? ~0UL : ~63UL);

	if (*length > region.length - offset)
		*length = region.length - offset;
	return region.id + offset;
}

static struct zcoll_sqe some_entry(int context)
{
	static const struct zcoll_trace_record record = { .size = 2,
							  .label = "fuzz" };
	struct zcoll_sqe sqe = { .opcode = 1 + below(NR_OPCODES - 1) };
	struct known_key key = near(any_context())->key;
	uint32_t length = 1 + below(one_in(2) ? 200 : ZCOLL_MAX_MESSAGE_BYTES);

	sqe.user_data = sqe.opcode;
	if (sqe.opcode >= ZCOLL_SQE_ESTABLISH && sqe.opcode <= ZCOLL_SQE_READ)
		sqe.connection = any_of(near(context)->connections);
	switch (sqe.opcode) {
	case ZCOLL_SQE_SIGNAL:
		sqe.local = some_place(context, &length) & ~7UL;
		sqe.value = dice_next();
		return sqe;
	case ZCOLL_SQE_TRACE:
		sqe.length = sizeof(record);
		sqe.value =
			(uintptr_t)(one_in(2) ? (const char *)&record : ARENA);
		return sqe;
	case ZCOLL_SQE_COPY:
		length *= 8;
		sqe.remote = some_place(any_context(), &length);
		break;
	case ZCOLL_SQE_READ:
		sqe.key = key.key;
		sqe.remote = key.remote;
		length = key.length;
		break;
	case ZCOLL_SQE_RECV:
		length = ZCOLL_MAX_MESSAGE_BYTES;
		break;
	case ZCOLL_SQE_SEND:
	case ZCOLL_SQE_EXPORT:
		break;
	default:
		return sqe;
	}
	sqe.local = some_place(context, &length);
	sqe.length = length;
	return sqe;
}

void fuzz_submit(int context)
{
	volatile struct zcoll_ring_indices *indices = indices_of(context);
	struct zcoll_ring_setup ring = known[context].ring;
	volatile struct zcoll_sqe *sqes =
		(void *)(RING(context) + ring.sq_offset);
	struct zcoll_ring_submit submit = { 0 };
	uint32_t tail = indices->sq_head;

	for (uint64_t left = 1 + below(6); left && ring.sq_entries; left--) {
		struct zcoll_sqe sqe = some_entry(context);

		if (left > 1 && one_in(3))
			sqe.flags = ZCOLL_SQE_LINK;
		mutate(&sqe, sizeof(sqe));
		sqes[tail++ % ring.sq_entries] = sqe;
	}
	indices->sq_tail = tail;
	submit.flags = below(3);
	fuzz_command(context, ZCOLL_IOC_RING_SUBMIT, &submit, sizeof(submit));
	fuzz_reap(context);
}

static void learn(int context, struct zcoll_cqe cqe)
{
	if (cqe.result < 0 || cqe.user_data >= NR_OPCODES)
		return;
	count(&score->opcodes[cqe.user_data]);
	if (cqe.user_data == ZCOLL_SQE_ACCEPT)
		known[context].connections[1] = cqe.key;
	if (cqe.user_data == ZCOLL_SQE_EXPORT)
		known[context].key =
			(struct known_key){ cqe.key, cqe.result, cqe.value };
}

void fuzz_reap(int context)
{
	volatile struct zcoll_ring_indices *indices = indices_of(context);
	struct zcoll_ring_setup ring = known[context].ring;
	volatile struct zcoll_cqe *cqes =
		(void *)(RING(context) + ring.cq_offset);
	uint32_t head, tail;

	/* Sleeping lets the workers get on. */
	if (one_in(4))
		poll(&(struct pollfd){ CONTEXT_FD(context), POLLIN, 0 }, 1, 1);
	head = indices->cq_head;
	tail = indices->cq_tail;
	if (tail - head <= ring.cq_entries)
		for (; head != tail; head++)
			learn(context, cqes[head % ring.cq_entries]);
	indices->cq_head = tail;
}

void fuzz_cancel(int context)
{
	struct zcoll_ring_cancel cancel = { .flags = one_in(4) ?
							     ZCOLL_CANCEL_ALL :
							     0,
					    .user_data = below(NR_OPCODES) };

	fuzz_command(context, ZCOLL_IOC_RING_CANCEL, &cancel, sizeof(cancel));
}

/* On the indices or on the entries, perhaps while the module reads them. */
void fuzz_scribble(int context)
{
	struct zcoll_ring_setup ring = known[context].ring;
	struct zcoll_ring_submit submit = { 0 };
	volatile struct zcoll_ring_indices *indices = indices_of(context);
	volatile uint32_t *words[] = {
		&indices->sq_tail, &indices->cq_head,
		(uint32_t *)(RING(context) + ring.sq_offset) +
			below(ring.sq_entries * 16 + 1)
	};

	*any_of(words) += one_in(2) ? dice_next() : below(9) - 4;
	fuzz_command(context, ZCOLL_IOC_RING_SUBMIT, &submit, sizeof(submit));
}
