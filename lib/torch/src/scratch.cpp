// SPDX-License-Identifier: MIT
/* The allocator of scratch tensors; see scratch.hpp. */
#include <list>
#include <sys/mman.h>
#include <unistd.h>

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include <zcoll/zcoll.h>

#include "runtime/process.hpp"
#include "scratch.hpp"

namespace zcoll::scratch
{

/* Less than this is copied through shared memory at no greater cost. */
static constexpr size_t LEAST_BYTES = 16 * 1024;

/* Whole pages. @inherited: it is private memory of a forked child. */
struct Block {
	void *ptr;
	size_t bytes;
	bool inherited = false;
	std::list<Block>::iterator self = {};
};

/* Guarded by lock(). @spare has its oldest first, and at most twice @peak bytes. */
struct Blocks {
	std::list<Block> used, spare;
	size_t used_bytes = 0, spare_bytes = 0, peak = 0;
};

/* Never freed, since tensors outlive static destructors. */
static Blocks &blocks = *new Blocks;

/* The child has one thread. Its writes must not reach the parent. */
static void detach_in_child()
{
	for (Block &block : blocks.used) {
		if (std::exchange(block.inherited, true))
			continue;
		if (mmap(block.ptr, block.bytes, PROT_READ | PROT_WRITE,
			 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS |
				 MAP_NORESERVE,
			 -1, 0) == MAP_FAILED)
			mprotect(block.ptr, block.bytes, PROT_NONE);
	}
	blocks.spare.clear();
	blocks.spare_bytes = 0;
}

static void free_spares_over(Guard &held, size_t bytes)
{
	std::list<Block> excess;

	while (blocks.spare_bytes > bytes) {
		blocks.spare_bytes -= blocks.spare.front().bytes;
		excess.splice(excess.end(), blocks.spare, blocks.spare.begin());
	}
	held.unlock();
	for (const Block &block : excess)
		zcoll_free(block.ptr);
}

static void release(void *context)
{
	Block *block = static_cast<Block *>(context);
	Guard held = lock();

	blocks.used_bytes -= block->bytes;
	if (block->inherited) {
		madvise(block->ptr, block->bytes, MADV_DONTNEED);
		blocks.used.erase(block->self);
		return;
	}
	blocks.spare_bytes += block->bytes;
	blocks.spare.splice(blocks.spare.end(), blocks.used, block->self);
	free_spares_over(held, 2 * blocks.peak);
}

/* The smallest that wastes no more than it holds, and of those the latest. */
static Block *reuse(const Guard &, size_t bytes)
{
	Block *best = nullptr;

	for (Block &block : blocks.spare)
		if (block.bytes >= bytes &&
		    block.bytes <= (best ? best->bytes : 2 * bytes))
			best = &block;
	if (best) {
		blocks.spare_bytes -= best->bytes;
		blocks.used.splice(blocks.used.end(), blocks.spare, best->self);
	}
	return best;
}

static Block *acquire(size_t bytes)
{
	Guard held = lock();
	Block *block = reuse(held, bytes);
	void *ptr;

	if (!block) {
		held.unlock();
		if (zcoll_alloc(&ptr, bytes))
			return nullptr;
		held.lock();
		block = &blocks.used.emplace_back(ptr, bytes);
		block->self = std::prev(blocks.used.end());
	}
	blocks.used_bytes += block->bytes;
	blocks.peak = std::max(blocks.peak, blocks.used_bytes);
	return block;
}

struct Allocator final : c10::Allocator {
	Allocator()
	{
		pthread_atfork(nullptr, nullptr, detach_in_child);
	}

	/* zcoll_alloc() aligns whole pages to a page. */
	c10::DataPtr allocate(size_t bytes) override
	{
		size_t page = getpagesize();
		Block *block = bytes < LEAST_BYTES ?
				       nullptr :
				       acquire((bytes + page - 1) & -page);

		if (!block)
			return c10::GetCPUAllocator()->allocate(bytes);
		return { block->ptr, block, release, at::kCPU };
	}

	void copy_data(void *to, const void *from, size_t bytes) const override
	{
		default_copy_data(to, from, bytes);
	}
};

at::Tensor empty(int64_t count, at::ScalarType dtype)
{
	static auto *allocator = new Allocator;

	return at::detail::empty_generic(
		{ count }, allocator,
		c10::DispatchKeySet(c10::DispatchKey::CPU), dtype,
		std::nullopt);
}

void trim()
{
	Guard held = lock();

	blocks.peak = blocks.used_bytes;
	free_spares_over(held, 0);
}

} // namespace zcoll::scratch
