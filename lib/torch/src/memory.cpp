// SPDX-License-Identifier: MIT
#include <ATen/EmptyTensor.h>

#include "memory.hpp"
#include "types.hpp"

namespace zcoll
{

struct Allocator final : c10::Allocator {
	c10::DataPtr allocate(size_t bytes) override
	{
		void *ptr;

		if (zcoll_alloc(&ptr, bytes))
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

at::Tensor empty(at::IntArrayRef shape, at::ScalarType dtype)
{
	static auto *allocator = new Allocator;

	TORCH_CHECK_VALUE(!c10::isQIntType(dtype),
			  "zcoll: quantized tensors are not supported");
	return at::detail::empty_generic(
		shape, allocator, c10::DispatchKeySet(c10::DispatchKey::CPU),
		dtype, std::nullopt);
}

} // namespace zcoll
