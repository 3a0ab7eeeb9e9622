// SPDX-License-Identifier: MIT
/* c10d's operations that reduce, each as one or a few calls into the library. */
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/from_blob.h>

#include "operations.hpp"
#include "sparse.hpp"

namespace zcoll
{

static zcoll_type reduced_as(const at::Tensor &tensor)
{
	return format_of(tensor.scalar_type(), true).type;
}

static void reduce_batches(Work &work, decltype(zcoll_allreduce_coalesced) fn,
			   const std::vector<Batch> &batches,
			   c10::ArrayRef<zcoll_span> ins)
{
	for (const Batch &batch : batches) {
		auto items = items_of(batch, ins, work.outs());

		work.start_reduction(*batch.reduction, fn, items.data(),
				     items.size(), reduced_as(*batch.first),
				     batch.reduction->code);
	}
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
			   work.start_reduction(reduction, zcoll_allreduce,
						data.ptr, data.ptr, data.count,
						reduced_as(tensor),
						reduction.code);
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
			   reduce_batches(work, zcoll_allreduce_coalesced,
					  batches, work.outs());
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

			   work.start_reduction(reduction, zcoll_reduce,
						data.ptr, data.ptr, data.count,
						reduced_as(tensor),
						reduction.code, root);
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
			   work.start_reduction(
				   reduction, zcoll_reduce_scatter_list,
				   work.ins().data(), work.outs()[0].ptr,
				   reduced_as(output), reduction.code);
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

			   work.start_reduction(reduction, zcoll_reduce_scatter,
						work.ins()[0].ptr, out.ptr,
						out.count, reduced_as(input),
						reduction.code);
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
	return run(call(OpType::REDUCE_SCATTER_TENSOR_COALESCED,
			"zcoll:reduce_scatter_coalesced", opts),
		   operands, outputs, [&](Work &work) {
			   reduce_batches(work, zcoll_reduce_scatter_coalesced,
					  batches, work.ins());
		   });
}

} // namespace zcoll
