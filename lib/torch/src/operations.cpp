// SPDX-License-Identifier: MIT
/* c10d's operations, each as one or a few calls into the library. */
#include <cstring>

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/from_blob.h>

#include "backend.hpp"
#include "sparse.hpp"

namespace zcoll
{

using c10d::OpType;
using Handle = Backend::Handle;

template <typename Options>
static Call call(OpType type, const char *name, const Options &opts)
{
	return { type, name, opts.timeout, !opts.asyncOp };
}

template <typename T>
static const T &only(const std::vector<T> &list)
{
	TORCH_CHECK_VALUE(
		list.size() == 1,
		"zcoll: expected one tensor or list for the rank, not ",
		list.size());
	return list[0];
}

static void check_dtypes(at::TensorList tensors, const at::Tensor &model)
{
	for (const at::Tensor &tensor : tensors)
		TORCH_CHECK_VALUE(tensor.scalar_type() == model.scalar_type(),
				  "zcoll: the tensors differ in type: ",
				  tensor.scalar_type(), " and ",
				  model.scalar_type());
}

/* The library would fail the whole group for it. */
static void check_own_block(const at::Tensor &block, const at::Tensor &tensor)
{
	TORCH_CHECK_VALUE(block.numel() == tensor.numel(),
			  "zcoll: this rank's entry in the list has ",
			  block.numel(), " elements, but its tensor has ",
			  tensor.numel());
}

static void check_pairs(const Tensors &outputs, const Tensors &inputs)
{
	TORCH_CHECK_VALUE(outputs.size() == inputs.size(), "zcoll: there are ",
			  inputs.size(), " inputs but ", outputs.size(),
			  " outputs");
}

static zcoll_type reduced_as(const at::Tensor &tensor)
{
	return format_of(tensor.scalar_type(), true).type;
}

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

/* A coalesced call has one type, so there is one for each that occurs. */
struct Batch {
	const at::Tensor *first;
	std::vector<size_t> members;
	std::optional<Reduction> reduction;
};

static std::vector<Batch> batches_of(const Tensors &tensors,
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
static std::vector<zcoll_item> items_of(const Batch &batch,
					c10::ArrayRef<zcoll_span> ins,
					c10::ArrayRef<zcoll_span> outs)
{
	std::vector<zcoll_item> items;

	for (size_t i : batch.members)
		items.push_back({ ins[i].ptr, outs[i].ptr,
				  std::min(ins[i].count, outs[i].count) });
	return items;
}

Handle Backend::barrier(const c10d::BarrierOptions &opts)
{
	return run(call(OpType::BARRIER, "zcoll:barrier", opts), {}, {},
		   [](Work &work) { work.start(zcoll_barrier); });
}

/* Every barrier names the ranks that are late. */
void Backend::monitoredBarrier(const c10d::BarrierOptions &opts, bool)
{
	c10d::BarrierOptions blocking = opts;

	blocking.asyncOp = false;
	barrier(blocking);
}

/* A rank may give broadcast, allreduce and allgather several tensors. */
static const at::Tensor &first_of_alike(const Tensors &tensors)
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
static void replicate(Work &work, size_t source, zcoll_type type)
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

/* Reduces the rank's own outputs into the first. */
static void reduce_locally(const Work &work, const at::Tensor &model,
			   zcoll_reduction code)
{
	at::AutoDispatchBelowADInplaceOrView hidden;
	auto view = [&](size_t i) {
		return at::from_blob(
			work.outs()[i].ptr, { model.numel() },
			format_of(model.scalar_type(), true).dtype);
	};
	at::Tensor total = view(0);

	for (size_t i = 1; i < work.outs().size(); i++) {
		switch (code) {
		case ZCOLL_PROD:
			total.mul_(view(i));
			break;
		case ZCOLL_MIN:
			total.copy_(total.minimum(view(i)));
			break;
		case ZCOLL_MAX:
			total.copy_(total.maximum(view(i)));
			break;
		case ZCOLL_AND:
			total.bitwise_and_(view(i));
			break;
		case ZCOLL_OR:
			total.bitwise_or_(view(i));
			break;
		case ZCOLL_XOR:
			total.bitwise_xor_(view(i));
			break;
		default:
			total.add_(view(i));
		}
	}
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
			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_broadcast(comm, data.ptr,
							  data.ptr, data.count,
							  ZCOLL_U8, root, o);
			   });
		   });
}

Handle Backend::allreduce(Tensors &tensors, const c10d::AllreduceOptions &opts)
{
	const at::Tensor &tensor = first_of_alike(tensors);

	if (tensor.is_sparse())
		return allreduce_sparse(tensors, opts);
	Reduction reduction(opts.reduceOp, tensor.scalar_type());
	Operands operands = { .outputs = tensors,
			      .updates = true,
			      .reduces = true };

	return run(call(OpType::ALLREDUCE, "zcoll:all_reduce", opts), operands,
		   tensors, [&](Work &work) {
			   zcoll_span data = work.outs()[0];

			   if (tensors.size() > 1) {
				   reduce_locally(work, tensor, reduction.code);
				   replicate(work, 0, reduced_as(tensor));
			   }
			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_allreduce(comm, data.ptr,
							  data.ptr, data.count,
							  reduced_as(tensor),
							  reduction.code,
							  reduction.scaled(o));
			   });
		   });
}

Handle Backend::allreduce_sparse(Tensors &tensors,
				 const c10d::AllreduceOptions &opts)
{
	if (!first_of_alike(tensors).is_sparse())
		return allreduce(tensors, opts);
	check_sparse(tensors, opts.reduceOp);
	return run(call(OpType::_ALLREDUCE_SPARSE, "zcoll:sparse_all_reduce",
			opts),
		   { .sparse = tensors }, tensors, [&](Work &work) {
			   sum_sparse(work, tensors, rank_, size_);
		   });
}

Handle Backend::allreduce_coalesced(Tensors &tensors,
				    const c10d::AllreduceCoalescedOptions &opts)
{
	auto batches = batches_of(tensors, &opts.reduceOp);
	Operands operands = { .outputs = tensors,
			      .updates = true,
			      .reduces = true };

	return run(call(OpType::ALLREDUCE_COALESCED,
			"zcoll:all_reduce_coalesced", opts),
		   operands, tensors, [&](Work &work) {
			   for (const Batch &batch : batches) {
				   auto items = items_of(batch, work.outs(),
							 work.outs());

				   work.start([&](zcoll_comm *comm,
						  zcoll_opts *o) {
					   return zcoll_allreduce_coalesced(
						   comm, items.data(),
						   items.size(),
						   reduced_as(*batch.first),
						   batch.reduction->code,
						   batch.reduction->scaled(o));
				   });
			   }
		   });
}

Handle Backend::reduce(Tensors &tensors, const c10d::ReduceOptions &opts)
{
	int root = check_rank("destination", opts.rootRank);
	const at::Tensor &tensor = only(tensors);
	Reduction reduction(opts.reduceOp, tensor.scalar_type());
	Operands operands = { .updates = true, .reduces = true };

	(root == rank_ ? operands.outputs : operands.inputs) = tensor;
	return run(call(OpType::REDUCE, "zcoll:reduce", opts), operands,
		   tensors, [&](Work &work) {
			   zcoll_span data = root == rank_ ? work.outs()[0] :
							     work.ins()[0];

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_reduce(comm, data.ptr, data.ptr,
						       data.count,
						       reduced_as(tensor),
						       reduction.code, root,
						       reduction.scaled(o));
			   });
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

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_allgather(comm, in.ptr,
							  work.outs()[0].ptr,
							  in.count, ZCOLL_U8,
							  o);
			   });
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

				   work.start([&](zcoll_comm *comm,
						  zcoll_opts *o) {
					   return zcoll_allgather_coalesced(
						   comm, items.data(),
						   items.size(), ZCOLL_U8, o);
				   });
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

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_gather_list(comm, in.ptr,
							    in.count,
							    work.outs().data(),
							    ZCOLL_U8, root, o);
			   });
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

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_gather(comm, in.ptr, out,
						       in.count, ZCOLL_U8, root,
						       o);
			   });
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

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_scatter_list(comm,
							     work.ins().data(),
							     out.ptr, out.count,
							     ZCOLL_U8, root, o);
			   });
		   });
}

Handle Backend::reduce_scatter(Tensors &outputs, Lists &inputs,
			       const c10d::ReduceScatterOptions &opts)
{
	const Tensors &blocks = per_rank(only(inputs));
	const at::Tensor &output = only(outputs);
	Reduction reduction(opts.reduceOp, output.scalar_type());
	Operands operands = { .inputs = blocks,
			      .outputs = output,
			      .reduces = true };

	check_dtypes(blocks, output);
	check_own_block(blocks[rank_], output);
	return run(call(OpType::REDUCE_SCATTER, "zcoll:reduce_scatter", opts),
		   operands, outputs, [&](Work &work) {
			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_reduce_scatter_list(
					   comm, work.ins().data(),
					   work.outs()[0].ptr,
					   reduced_as(output), reduction.code,
					   reduction.scaled(o));
			   });
		   });
}

Handle Backend::_reduce_scatter_base(at::Tensor &output, at::Tensor &input,
				     const c10d::ReduceScatterOptions &opts)
{
	Reduction reduction(opts.reduceOp, input.scalar_type());
	Operands operands = { .inputs = input,
			      .outputs = output,
			      .reduces = true };

	check_blocks(input, output);
	return run(call(OpType::_REDUCE_SCATTER_BASE, "zcoll:reduce_scatter",
			opts),
		   operands, { output }, [&](Work &work) {
			   zcoll_span out = work.outs()[0];

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_reduce_scatter(
					   comm, work.ins()[0].ptr, out.ptr,
					   out.count, reduced_as(input),
					   reduction.code, reduction.scaled(o));
			   });
		   });
}

Handle
Backend::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
					 const c10d::ReduceScatterOptions &opts)
{
	Operands operands = { .inputs = inputs,
			      .outputs = outputs,
			      .reduces = true };
	auto batches = batches_of(inputs, &opts.reduceOp);

	check_pairs(outputs, inputs);
	for (size_t i = 0; i < inputs.size(); i++)
		check_blocks(inputs[i], outputs[i]);
	return run(
		call(OpType::REDUCE_SCATTER_TENSOR_COALESCED,
		     "zcoll:reduce_scatter_coalesced", opts),
		operands, outputs, [&](Work &work) {
			for (const Batch &batch : batches) {
				auto items = items_of(batch, work.ins(),
						      work.outs());

				work.start([&](zcoll_comm *comm,
					       zcoll_opts *o) {
					return zcoll_reduce_scatter_coalesced(
						comm, items.data(),
						items.size(),
						reduced_as(*batch.first),
						batch.reduction->code,
						batch.reduction->scaled(o));
				});
			}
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
			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_alltoall_list(
					   comm, work.ins().data(),
					   work.outs().data(), ZCOLL_U8, o);
			   });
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
			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_alltoallv(comm,
							  work.ins()[0].ptr,
							  given.data(), nullptr,
							  work.outs()[0].ptr,
							  taken.data(), nullptr,
							  ZCOLL_U8, o);
			   });
		   });
}

Handle Backend::send(Tensors &tensors, int peer, int tag)
{
	const at::Tensor &tensor = only(tensors);

	return run({ OpType::SEND, "zcoll:send", {}, false },
		   { .inputs = tensor }, tensors, [&](Work &work) {
			   zcoll_span in = work.ins()[0];

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_send(comm, in.ptr, in.count,
						     ZCOLL_U8, peer, tag, o);
			   });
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

			   work.start([&](zcoll_comm *comm, zcoll_opts *o) {
				   return zcoll_recv(comm, out.ptr, out.count,
						     ZCOLL_U8, peer, tag,
						     &work.envelope, o);
			   });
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
