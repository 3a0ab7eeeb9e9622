// SPDX-License-Identifier: MIT
/* c10d's operations that only copy, each as one or a few calls into the library. */
#include "operations.hpp"

namespace zcoll
{

int Backend::check_rank(const char *role, int64_t rank) const
{
	TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "zcoll: the ", role,
			  " is rank ", rank, ", in a group of ", size_);
	return int(rank);
}

const Tensors &Backend::per_rank(const Tensors &list) const
{
	TORCH_CHECK_VALUE(list.size() == size_t(size_), "zcoll: a list has ",
			  list.size(), " tensors, for a group of ", size_);
	return list;
}

void Backend::check_blocks(const at::Tensor &whole,
			   const at::Tensor &block) const
{
	check_dtypes(whole, block);
	TORCH_CHECK_VALUE(whole.numel() == block.numel() * size_,
			  "zcoll: a tensor of ", whole.numel(),
			  " elements does not hold ", size_, " blocks of ",
			  block.numel());
}

Handle Backend::barrier(const c10d::BarrierOptions &opts)
{
	return run(call(OpType::BARRIER, "zcoll:barrier", opts), {}, {},
		   [](Work &work) { work.start(zcoll_barrier); });
}

Handle Backend::broadcast(Tensors &tensors, const c10d::BroadcastOptions &opts)
{
	int root = check_rank("source", opts.rootRank);
	bool only_gives = root == rank_ && tensors.size() == 1;
	size_t source = opts.rootTensor;
	Operands operands = { .updates = true };

	first_of_alike(tensors);
	TORCH_CHECK_VALUE(source < tensors.size(),
			  "zcoll: the source is tensor ", opts.rootTensor,
			  ", in a list of ", tensors.size());
	(only_gives ? operands.inputs : operands.outputs) = tensors;
	return run(call(OpType::BROADCAST, "zcoll:broadcast", opts), operands,
		   tensors, [&](Work &work) {
			   zcoll_span data = only_gives ? work.ins()[0] :
							  work.outs()[source];

			   if (!only_gives)
				   replicate(work, source, ZCOLL_U8);
			   work.start_call(zcoll_broadcast, data.ptr, data.ptr,
					   data.count, ZCOLL_U8, root);
		   });
}

/* With even blocks it matches a peer's all_gather_single(), as on Gloo. */
static void start_allgather(Work &work, zcoll_span in,
			    c10::ArrayRef<zcoll_span> outs)
{
	c10::SmallVector<void *, 16> even;

	for (const zcoll_span &out : outs)
		if (out.count == in.count)
			even.push_back(out.ptr);
	work.start([&](zcoll_comm *comm, zcoll_opts *o) {
		if (even.size() == outs.size())
			return zcoll_allgather_into(comm, in.ptr, even.data(),
						    in.count, ZCOLL_U8, o);
		return zcoll_allgather_list(comm, in.ptr, in.count, outs.data(),
					    ZCOLL_U8, o);
	});
}

/* @outs has a group for each rank, and that an entry for each input. */
static void gather_each_input(Work &work, c10::ArrayRef<zcoll_span> outs)
{
	size_t inputs = work.ins().size();

	for (size_t i = 0; i < inputs; i++) {
		c10::SmallVector<zcoll_span, 16> blocks;

		for (size_t at = i; at < outs.size(); at += inputs)
			blocks.push_back(outs[at]);
		start_allgather(work, work.ins()[i], blocks);
	}
}

/* With n inputs, each of the n lists gets rank r's input i at r * n + i. */
Handle Backend::allgather(Lists &outputs, Tensors &inputs,
			  const c10d::AllgatherOptions &opts)
{
	const at::Tensor &input = first_of_alike(inputs);
	size_t length = inputs.size() * size_;
	Tensors all;

	TORCH_CHECK_VALUE(outputs.size() == inputs.size(), "zcoll: there are ",
			  inputs.size(), " inputs but ", outputs.size(),
			  " lists of outputs");
	for (const Tensors &list : outputs) {
		TORCH_CHECK_VALUE(list.size() == length, "zcoll: a list has ",
				  list.size(), " tensors, but the group gives ",
				  length);
		check_dtypes(list, input);
		for (size_t i = 0; i < inputs.size(); i++)
			check_own_block(list[rank_ * inputs.size() + i], input);
		all.insert(all.end(), list.begin(), list.end());
	}
	return run(call(OpType::ALLGATHER, "zcoll:all_gather", opts),
		   { inputs, all }, all, [&](Work &work) {
			   for (size_t at = 0; at < all.size(); at += length)
				   gather_each_input(
					   work, work.outs().slice(at, length));
		   });
}

/* outputs[r][i] is rank r's inputs[i]. */
Handle Backend::allgather_coalesced(Lists &outputs, Tensors &inputs,
				    const c10d::AllgatherOptions &opts)
{
	Tensors all;

	TORCH_CHECK_VALUE(outputs.size() == size_t(size_), "zcoll: there are ",
			  outputs.size(), " lists of outputs, for a group of ",
			  size_);
	for (const Tensors &list : outputs) {
		check_pairs(list, inputs);
		for (size_t i = 0; i < inputs.size(); i++)
			check_dtypes(list[i], inputs[i]);
		all.insert(all.end(), list.begin(), list.end());
	}
	for (size_t i = 0; i < inputs.size(); i++)
		check_own_block(outputs[rank_][i], inputs[i]);
	return run(call(OpType::ALLGATHER_COALESCED,
			"zcoll:all_gather_coalesced", opts),
		   { inputs, all }, all,
		   [&](Work &work) { gather_each_input(work, work.outs()); });
}

Handle Backend::_allgather_base(at::Tensor &output, at::Tensor &input,
				const c10d::AllgatherOptions &opts)
{
	Operands operands = { .inputs = input,
			      .outputs = output,
			      .own_block = rank_ };

	check_blocks(output, input);
	return run(call(OpType::_ALLGATHER_BASE, "zcoll:all_gather", opts),
		   operands, { output }, [&](Work &work) {
			   zcoll_span in = work.ins()[0];

			   work.start_call(zcoll_allgather, in.ptr,
					   work.outs()[0].ptr, in.count,
					   ZCOLL_U8);
		   });
}

Handle
Backend::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
					 const c10d::AllgatherOptions &opts)
{
	Operands operands = { .inputs = inputs,
			      .outputs = outputs,
			      .own_block = rank_ };
	auto batches = batches_of(inputs, nullptr);

	check_pairs(outputs, inputs);
	for (size_t i = 0; i < inputs.size(); i++)
		check_blocks(outputs[i], inputs[i]);
	return run(call(OpType::ALLGATHER_COALESCED,
			"zcoll:all_gather_coalesced", opts),
		   operands, outputs, [&](Work &work) {
			   for (const Batch &batch : batches) {
				   auto items = items_of(batch, work.ins(),
							 work.outs());

				   work.start_call(zcoll_allgather_coalesced,
						   items.data(), items.size(),
						   ZCOLL_U8);
			   }
		   });
}

Handle Backend::gather(Lists &outputs, Tensors &inputs,
		       const c10d::GatherOptions &opts)
{
	int root = check_rank("destination", opts.rootRank);
	const at::Tensor &input = only(inputs);
	Tensors blocks;

	if (root == rank_) {
		blocks = per_rank(only(outputs));
		check_dtypes(blocks, input);
		check_own_block(blocks[rank_], input);
	}
	return run(call(OpType::GATHER, "zcoll:gather", opts),
		   { input, blocks }, blocks, [&](Work &work) {
			   zcoll_span in = work.ins()[0];

			   work.start_call(zcoll_gather_list, in.ptr, in.count,
					   work.outs().data(), ZCOLL_U8, root);
		   });
}

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
Handle Backend::gather_single(at::Tensor &output, at::Tensor &input,
			      const c10d::GatherOptions &opts)
{
	int root = check_rank("destination", opts.rootRank);
	Operands operands = { .inputs = input, .own_block = rank_ };

	if (root == rank_) {
		check_blocks(output, input);
		operands.outputs = output;
	}
	return run(call(OpType::GATHER, "zcoll:gather", opts), operands,
		   operands.outputs.vec(), [&](Work &work) {
			   void *out = root == rank_ ? work.outs()[0].ptr :
						       nullptr;
			   zcoll_span in = work.ins()[0];

			   work.start_call(zcoll_gather, in.ptr, out, in.count,
					   ZCOLL_U8, root);
		   });
}
#endif

Handle Backend::scatter(Tensors &outputs, Lists &inputs,
			const c10d::ScatterOptions &opts)
{
	int root = check_rank("source", opts.rootRank);
	const at::Tensor &output = only(outputs);
	at::TensorList blocks;

	if (root == rank_) {
		blocks = per_rank(only(inputs));
		check_dtypes(blocks, output);
		check_own_block(blocks[rank_], output);
	}
	return run(call(OpType::SCATTER, "zcoll:scatter", opts),
		   { .inputs = blocks, .outputs = output, .updates = true },
		   outputs, [&](Work &work) {
			   zcoll_span out = work.outs()[0];

			   work.start_call(zcoll_scatter_list,
					   work.ins().data(), out.ptr,
					   out.count, ZCOLL_U8, root);
		   });
}

Handle Backend::alltoall(Tensors &outputs, Tensors &inputs,
			 const c10d::AllToAllOptions &opts)
{
	check_dtypes(per_rank(inputs), per_rank(outputs)[0]);
	check_dtypes(outputs, outputs[0]);
	check_own_block(outputs[rank_], inputs[rank_]);
	return run(call(OpType::ALLTOALL, "zcoll:all_to_all", opts),
		   { inputs, outputs }, outputs, [&](Work &work) {
			   work.start_call(zcoll_alltoall_list,
					   work.ins().data(),
					   work.outs().data(), ZCOLL_U8);
		   });
}

/* @splits count rows; none means equal shares. */
static std::vector<size_t>
counts_of(const at::Tensor &tensor, const Backend::Splits &splits, size_t ranks)
{
	size_t rows = tensor.dim() ? tensor.size(0) : 1, left = rows;
	size_t row =
		rows ? tensor.numel() / rows *
				format_of(tensor.scalar_type(), false).lanes :
		       0;
	std::vector<size_t> counts;

	if (splits.empty()) {
		TORCH_CHECK_VALUE(rows % ranks == 0, "zcoll: ", rows,
				  " rows do not divide among ", ranks,
				  " ranks");
		return std::vector<size_t>(ranks, rows / ranks * row);
	}
	for (size_t split : splits) {
		if (split > left)
			break;
		left -= split;
		counts.push_back(split * row);
	}
	TORCH_CHECK_VALUE(splits.size() == ranks && counts.size() == ranks &&
				  !left,
			  "zcoll: the splits ", at::IntArrayRef(splits),
			  " do not cut ", rows, " rows for ", ranks, " ranks");
	return counts;
}

/* Always the uneven call, since only some ranks may have given splits. */
Handle Backend::alltoall_base(at::Tensor &output, at::Tensor &input,
			      Splits &output_splits, Splits &input_splits,
			      const c10d::AllToAllOptions &opts)
{
	auto given = counts_of(input, input_splits, size_);
	auto taken = counts_of(output, output_splits, size_);

	check_dtypes(output, input);
	return run(call(OpType::ALLTOALL_BASE, "zcoll:all_to_all", opts),
		   { .inputs = input, .outputs = output, .updates = true },
		   { output }, [&](Work &work) {
			   work.start_call(zcoll_alltoallv, work.ins()[0].ptr,
					   given.data(), nullptr,
					   work.outs()[0].ptr, taken.data(),
					   nullptr, ZCOLL_U8);
		   });
}

Handle Backend::send(Tensors &tensors, int peer, int tag)
{
	const at::Tensor &tensor = only(tensors);

	return run({ OpType::SEND, "zcoll:send", {}, false },
		   { .inputs = tensor }, tensors, [&](Work &work) {
			   zcoll_span in = work.ins()[0];

			   work.start_call(zcoll_send, in.ptr, in.count,
					   ZCOLL_U8, peer, tag);
		   });
}

/* It updates, since a short message leaves the rest of the tensor alone. */
Handle Backend::receive(OpType type, const char *name, Tensors &tensors,
			int peer, int tag)
{
	const at::Tensor &tensor = only(tensors);

	TORCH_CHECK_VALUE(tag >= 0, "zcoll: tag ", tag, " is negative");
	return run({ type, name, {}, false },
		   { .outputs = tensor, .updates = true }, tensors,
		   [&](Work &work) {
			   zcoll_span out = work.outs()[0];

			   work.start_call(zcoll_recv, out.ptr, out.count,
					   ZCOLL_U8, peer, tag, &work.envelope);
		   });
}

Handle Backend::recv(Tensors &tensors, int peer, int tag)
{
	return receive(OpType::RECV, "zcoll:recv", tensors,
		       check_rank("source", peer), tag);
}

Handle Backend::recvAnysource(Tensors &tensors, int tag)
{
	return receive(OpType::RECVANYSOURCE, "zcoll:recv_any_source", tensors,
		       ZCOLL_ANY_SOURCE, tag);
}

} // namespace zcoll
