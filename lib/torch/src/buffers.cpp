// SPDX-License-Identifier: MIT
#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

#include "buffers.hpp"

namespace zcoll
{

static void check_tensor(const at::Tensor &tensor)
{
	TORCH_CHECK_VALUE(tensor.defined(), "zcoll: a tensor is undefined");
	TORCH_CHECK_VALUE(
		tensor.is_cpu(),
		"zcoll: only CPU tensors are supported, not one on ",
		tensor.device(),
		"; name a backend for each device, as in \"cpu:zcoll,cuda:nccl\"");
	TORCH_CHECK_VALUE(
		tensor.layout() == at::kStrided,
		"zcoll: only dense tensors are supported, not one of layout ",
		tensor.layout(), "; use to_dense()");
	TORCH_CHECK_VALUE(
		!tensor.is_nested() && !tensor.is_quantized(),
		"zcoll: nested and quantized tensors are not supported");
}

Footprint::Extent Footprint::measure(const at::Tensor &tensor, bool reduced)
{
	check_tensor(tensor);
	if (!tensor.numel() || tensor._is_zerotensor())
		return { nullptr, nullptr, tensor.numel() != 0 };
	at::ScalarType dtype = tensor.scalar_type();
	size_t reach = 1;

	for (int64_t dim = 0; dim < tensor.dim(); dim++)
		reach += (tensor.size(dim) - 1) * tensor.stride(dim);
	TORCH_CHECK_VALUE((tensor.storage_offset() + reach) *
					  tensor.itemsize() <=
				  tensor.storage().nbytes(),
			  "zcoll: a tensor's storage has been freed or shrunk");
	auto *begin = static_cast<const char *>(tensor.const_data_ptr());
	Format format = format_of(dtype, reduced);

	return { begin, begin + reach * tensor.itemsize(),
		 !tensor.is_contiguous() || tensor.is_conj() ||
			 tensor.is_neg() || format.dtype != dtype ||
			 uintptr_t(begin) % zcoll_type_size(format.type) };
}

bool Footprint::meet(const Extent &a, const Extent &b)
{
	return a.begin < b.end && b.begin < a.end;
}

bool Footprint::meet(const Extents &some, const Extents &others)
{
	for (const Extent &one : some)
		for (const Extent &other : others)
			if (meet(one, other))
				return true;
	return false;
}

Footprint::Footprint(const Operands &operands)
{
	for (const at::Tensor &tensor : operands.outputs) {
		check_tensor(tensor);
		TORCH_CHECK_VALUE(
			!tensor._is_zerotensor() &&
				at::has_internal_overlap(tensor) !=
					at::MemOverlap::Yes,
			"zcoll: cannot write to an expanded tensor, whose elements share memory; clone() it");
		/* A copy-on-write tensor moves now. */
		tensor.storage().mutable_data();
		outputs_.push_back(measure(tensor, operands.reduces));
		stages_ |= outputs_.back().staged;
	}
	/* The library gives overlaps meanings that c10d does not. */
	for (size_t i = 0; i < operands.inputs.size(); i++) {
		Extent input = measure(operands.inputs[i], operands.reduces);

		for (size_t j = 0; j < outputs_.size() && !input.staged; j++) {
			const Extent &output = outputs_[j];

			if (output.staged || !meet(input, output))
				continue;
			input.staged =
				i != j || !operands.own_block ||
				input.begin - output.begin !=
					*operands.own_block *
						(input.end - input.begin);
		}
		inputs_.push_back(input);
		stages_ |= input.staged;
	}
}

bool Footprint::conflicts(const Footprint &other) const
{
	return meet(outputs_, other.outputs_) ||
	       meet(outputs_, other.inputs_) || meet(inputs_, other.outputs_);
}

/* Like the library's own writes, these copies are hidden from autograd. */
static void copy_unseen(const at::Tensor &to, const at::Tensor &from)
{
	at::AutoDispatchBelowADInplaceOrView hidden;

	to.copy_(from);
}

static at::Tensor stage(const at::Tensor &tensor, Format format, bool filled)
{
	at::Tensor staged = at::empty(tensor.sizes(), format.dtype);

	if (filled)
		copy_unseen(staged, tensor);
	return staged;
}

zcoll_span Buffers::hold(const at::Tensor &tensor, Format format)
{
	if (!tensor.numel())
		return { nullptr, 0 };
	held_.push_back(tensor.storage());
	return { const_cast<void *>(tensor.const_data_ptr()),
		 tensor.numel() * format.lanes };
}

Buffers::Buffers(const Operands &operands, const Footprint &footprint)
{
	for (size_t i = 0; i < operands.inputs.size(); i++) {
		const at::Tensor &input = operands.inputs[i];
		Format format =
			format_of(input.scalar_type(), operands.reduces);

		ins.push_back(footprint.inputs_[i].staged ?
				      hold(stage(input, format, true), format) :
				      hold(input, format));
	}
	for (size_t i = 0; i < operands.outputs.size(); i++) {
		const at::Tensor *output = &operands.outputs[i];
		Format format =
			format_of(output->scalar_type(), operands.reduces);

		if (footprint.outputs_[i].staged) {
			deliveries_.emplace_back(*output,
						 stage(*output, format,
						       operands.updates));
			output = &deliveries_.back().second;
		}
		outs.push_back(hold(*output, format));
	}
}

void Buffers::deliver() const
{
	for (const auto &[output, staged] : deliveries_)
		copy_unseen(output, staged);
}

} // namespace zcoll
