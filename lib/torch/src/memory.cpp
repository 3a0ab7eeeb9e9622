// SPDX-License-Identifier: MIT
/* A torch allocator on zcoll_alloc() memory. */
#include <ATen/EmptyTensor.h>

#include "memory.hpp"
#include "types.hpp"

namespace zcoll
{

struct Allocator final : c10::Allocator {
	const unsigned int flags;

	explicit Allocator(unsigned int alloc_flags) : flags(alloc_flags)
	{
	}

	c10::DataPtr allocate(size_t bytes) override
	{
		void *ptr;

		if (zcoll_alloc_flags(&ptr, bytes, flags))
			C10_THROW_ERROR(OutOfMemoryError,
					c10::str("zcoll: ",
						 zcoll_last_error()));
		return { ptr, ptr, raw_deleter(), at::kCPU };
	}

	c10::DeleterFnPtr raw_deleter() const override
	{
		return [](void *ptr) { zcoll_free(ptr); };
	}

	void copy_data(void *to, const void *from, size_t bytes) const override
	{
		default_copy_data(to, from, bytes);
	}
};

at::Tensor empty(at::IntArrayRef shape, at::ScalarType dtype, OnFork on_fork)
{
	static auto *shared = new Allocator(0);
	static auto *copied = new Allocator(ZCOLL_ALLOC_COPY_ON_FORK);
	Allocator *allocator = on_fork == OnFork::COPY ? copied : shared;

	TORCH_CHECK_VALUE(!c10::isQIntType(dtype),
			  "zcoll: quantized tensors are not supported");
	return at::detail::empty_generic(
		shape, allocator, c10::DispatchKeySet(c10::DispatchKey::CPU),
		dtype, std::nullopt);
}

} // namespace zcoll
