// SPDX-License-Identifier: MIT
/* The ring of entries, which torch's settings size. */
#include <c10/util/ApproximateClock.h>
#include <torch/csrc/distributed/c10d/Utils.hpp>

#include "recorder.hpp"

namespace zcoll::recorder
{

/*
 * @entry is guarded by lock(). @tag holds the entry's id and state, so that a
 * work that has outlasted its entry cannot end the next one in the slot. Its
 * release in finish() pairs with the acquire in dump(), for @ended_ns.
 */
struct Slot {
	std::atomic<uint64_t> tag;
	std::atomic<int64_t> ended_ns;
	Entry entry;
};

struct Member {
	std::function<Description()> describe;
	Description last;
};

/* Never freed, since threads outlive static destructors. */
struct Ring {
	Ring();

	size_t size;
	bool python_stacks, cpp_stacks;
	Slot *slots;

	/* Guarded by lock(). */
	uint64_t next = 0;
	std::vector<Member> groups;
};

static constexpr int DEFAULT_SIZE = 2000; /* torch's */
static constexpr int STATE_BITS = 2;

/* Made with the first group, as torch's is, and so before any entry. */
static Ring *ring;

/* A stack costs more than a small collective, so it has to be asked for. */
Ring::Ring()
{
	int asked = c10d::getCvarInt(
		{ "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE" }, -1);

	size = asked < 0 ? DEFAULT_SIZE : asked;
	cpp_stacks = c10d::getCvarBool(
		{ "TORCH_FR_CPP_STACK", "TORCH_NCCL_TRACE_CPP_STACK" }, false);
	python_stacks = asked > 0 || cpp_stacks;
	slots = new Slot[size]();
}

size_t add_group(std::function<Description()> describe)
{
	Guard held = lock();

	if (!ring)
		ring = new Ring;
	ring->groups.push_back({ std::move(describe), {} });
	return ring->groups.size() - 1;
}

void remove_group(size_t group)
{
	Guard held = lock();
	Member &member = ring->groups[group];

	member.last = member.describe();
	member.describe = nullptr;
}

static void add_shapes(Entry &entry, at::TensorList tensors)
{
	for (const at::Tensor &tensor : tensors) {
		c10::IntArrayRef sizes = tensor.sizes();

		entry.shapes.push_back(int64_t(tensor.scalar_type()));
		entry.shapes.push_back(sizes.size());
		for (int64_t size : sizes)
			entry.shapes.push_back(size);
	}
}

void Ticket::start(size_t group, uint64_t sequence, c10d::OpType type,
		   const char *name, milliseconds timeout,
		   const Operands &operands)
{
	/* It leaves with the slot's old one, after the lock is released. */
	std::shared_ptr<torch::CapturedTraceback> traceback;

	if (!ring->size)
		return;
	if (ring->python_stacks)
		traceback = torch::CapturedTraceback::gather(true, true,
							     ring->cpp_stacks);
	Guard held = lock();
	Slot &slot = ring->slots[(id_ = ring->next++) % ring->size];
	Entry &entry = slot.entry;

	slot.tag.store(id_ << STATE_BITS, std::memory_order_relaxed);
	entry.group = group;
	entry.sequence = sequence;
	entry.type = type;
	entry.name = name;
	entry.timeout = timeout;
	entry.thread = pthread_self();
	entry.started_ns = c10::getTime();
	entry.nr_inputs = operands.inputs.size();
	entry.traceback.swap(traceback);
	entry.shapes.clear();
	add_shapes(entry, operands.inputs);
	add_shapes(entry, operands.outputs);
	add_shapes(entry, operands.sparse);
}

void Ticket::finish(uint64_t id, State state)
{
	Slot &slot = ring->slots[id % ring->size];
	uint64_t running = id << STATE_BITS;

	if (slot.tag.load(std::memory_order_relaxed) != running)
		return;
	slot.ended_ns.store(c10::getTime(), std::memory_order_relaxed);
	slot.tag.compare_exchange_strong(running, running | state,
					 std::memory_order_release,
					 std::memory_order_relaxed);
}

Dump dump()
{
	Dump copy;
	Guard held = lock();

	if (!ring || !ring->size)
		return copy;
	for (uint64_t id = ring->next - std::min(ring->next, ring->size);
	     id < ring->next; id++) {
		const Slot &slot = ring->slots[id % ring->size];
		uint64_t tag = slot.tag.load(std::memory_order_acquire);

		copy.lines.push_back({ slot.entry, id,
				       State(tag % (1 << STATE_BITS)),
				       slot.ended_ns });
	}
	for (const Member &member : ring->groups)
		copy.groups.push_back(member.describe ? member.describe() :
							member.last);
	return copy;
}

} // namespace zcoll::recorder
