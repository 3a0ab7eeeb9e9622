// SPDX-License-Identifier: MIT
/* Checking tensors, finding their overlaps, and staging them through copies. */
#include <algorithm>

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

bool Footprint::overlap(const Extent &a, const Extent &b)
{
	return a.begin < b.end && b.begin < a.end;
}

bool Footprint::overlap(const Extents &some, const Extents &others)
{
	for (const Extent &one : some)
		for (const Extent &other : others)
			if (overlap(one, other))
				return true;
	return false;
}

/* Staged outputs are copied back in list order, so the last one wins. */
void Footprint::stage_overlapping_outputs()
{
	c10::SmallVector<Extent *, 16> sorted;
	Extent *farthest = nullptr;

	for (Extent &output : outputs_)
		sorted.push_back(&output);
	std::ranges::sort(sorted, {}, &Extent::begin);
	for (Extent *output : sorted) {
		if (farthest && overlap(*farthest, *output))
			stages_ = farthest->staged = output->staged = true;
		if (!farthest || output->end > farthest->end)
			farthest = output;
	}
}

Footprint::Footprint(const Operands &operands)
{
	for (const at::Tensor &tensor : operands.outputs) {
		check_tensor(tensor);
		/* Gathering into one would lose all blocks but the first. */
		TORCH_CHECK_VALUE(
			!tensor._is_zerotensor() &&
				(operands.updates ||
				 at::has_internal_overlap(tensor) !=
					 at::MemOverlap::Yes),
			"zcoll: cannot write to an expanded tensor, whose elements share memory; clone() it");
		/* A copy-on-write tensor moves now. */
		tensor.storage().mutable_data();
		outputs_.push_back(measure(tensor, operands.reduces));
		stages_ |= outputs_.back().staged;
	}
	if (outputs_.size() > 1)
		stage_overlapping_outputs();
	/* The library gives overlaps meanings that c10d does not. */
	for (size_t i = 0; i < operands.inputs.size(); i++) {
		Extent input = measure(operands.inputs[i], operands.reduces);

		for (size_t j = 0; j < outputs_.size() && !input.staged; j++) {
			const Extent &output = outputs_[j];

			if (output.staged || !overlap(input, output))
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
	/* Its memory is replaced, so only the tensor itself identifies it. */
	for (const at::Tensor &tensor : operands.sparse) {
		auto *self = reinterpret_cast<const char *>(
			tensor.unsafeGetTensorImpl());

		outputs_.push_back({ self, self + 1, true });
		stages_ = true;
	}
}

bool Footprint::conflicts(const Footprint &other) const
{
	return overlap(outputs_, other.outputs_) ||
	       overlap(outputs_, other.inputs_) ||
	       overlap(inputs_, other.outputs_);
}

/* Like the library's own writes, these copies are hidden from autograd. */
static void copy_unseen(at::Tensor to, at::Tensor from)
{
	at::AutoDispatchBelowADInplaceOrView hidden;

	/* Elements that share memory take the value of the first of them. */
	for (int64_t dim = 0; dim < to.dim(); dim++) {
		if (to.stride(dim) || to.size(dim) < 2)
			continue;
		to = to.slice(dim, 0, 1);
		from = from.slice(dim, 0, 1);
	}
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
	if (epilogue)
		epilogue();
	for (const auto &[output, staged] : deliveries_)
		copy_unseen(output, staged);
}

} // namespace zcoll
