/* SPDX-License-Identifier: MIT */
/* The checks and helpers that operations.cpp and reductions.cpp share. */
#pragma once

#include <cstring>

#include "../backend.hpp"

namespace zcoll
{

using c10d::OpType;
using Handle = Backend::Handle;

template <typename Options>
Call call(OpType type, const char *name, const Options &opts)
{
	return { type, name, opts.timeout, !opts.asyncOp };
}

template <typename T>
const T &only(const std::vector<T> &list)
{
	TORCH_CHECK_VALUE(
		list.size() == 1,
		"zcoll: expected one tensor or list for the rank, not ",
		list.size());
	return list[0];
}

inline void check_dtypes(at::TensorList tensors, const at::Tensor &model)
{
	for (const at::Tensor &tensor : tensors)
		TORCH_CHECK_VALUE(tensor.scalar_type() == model.scalar_type(),
				  "zcoll: the tensors differ in type: ",
				  tensor.scalar_type(), " and ",
				  model.scalar_type());
}

/* The library would fail the whole group for it. */
inline void check_own_block(const at::Tensor &block, const at::Tensor &tensor)
{
	TORCH_CHECK_VALUE(block.numel() == tensor.numel(),
			  "zcoll: this rank's entry in the list has ",
			  block.numel(), " elements, but its tensor has ",
			  tensor.numel());
}

inline void check_pairs(const Tensors &outputs, const Tensors &inputs)
{
	TORCH_CHECK_VALUE(outputs.size() == inputs.size(), "zcoll: there are ",
			  inputs.size(), " inputs but ", outputs.size(),
			  " outputs");
}

/* A rank may give broadcast, allreduce and allgather several tensors. */
inline const at::Tensor &first_of_alike(const Tensors &tensors)
{
	TORCH_CHECK_VALUE(!tensors.empty(),
			  "zcoll: the list of tensors is empty");
	check_dtypes(tensors, tensors[0]);
	for (const at::Tensor &tensor : tensors)
		TORCH_CHECK_VALUE(tensor.numel() == tensors[0].numel(),
				  "zcoll: the rank's tensors differ in size: ",
				  tensor.sizes(), " and ", tensors[0].sizes());
	return tensors[0];
}

/* In the end, all outputs get what output @source has. */
inline void replicate(Work &work, size_t source, zcoll_type type)
{
	if (work.outs().size() == 1 || !work.outs()[source].count)
		return;
	work.before_delivery([outs = work.outs().vec(), source, type] {
		for (size_t i = 0; i < outs.size(); i++)
			if (i != source)
				std::memcpy(outs[i].ptr, outs[source].ptr,
					    outs[i].count *
						    zcoll_type_size(type));
	});
}

/* A coalesced call has one type, so there is one for each that occurs. */
struct Batch {
	const at::Tensor *first;
	std::vector<size_t> members;
	std::optional<Reduction> reduction;
};

inline std::vector<Batch> batches_of(const Tensors &tensors,
				     const c10d::ReduceOp *op)
{
	std::vector<Batch> batches;

	for (size_t i = 0; i < tensors.size(); i++) {
		at::ScalarType dtype = tensors[i].scalar_type();
		auto batch = std::ranges::find_if(batches, [&](const Batch &b) {
			return b.first->scalar_type() == dtype;
		});

		if (batch == batches.end()) {
			batch = batches.insert(batch, { &tensors[i], {}, {} });
			if (op)
				batch->reduction.emplace(*op, dtype);
		}
		batch->members.push_back(i);
	}
	return batches;
}

/* An item's count is that of its smaller buffer. */
inline std::vector<zcoll_item> items_of(const Batch &batch,
					c10::ArrayRef<zcoll_span> ins,
					c10::ArrayRef<zcoll_span> outs)
{
	std::vector<zcoll_item> items;

	for (size_t i : batch.members)
		items.push_back({ ins[i].ptr, outs[i].ptr,
				  std::min(ins[i].count, outs[i].count) });
	return items;
}

} // namespace zcoll
