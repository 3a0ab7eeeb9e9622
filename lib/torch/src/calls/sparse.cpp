// SPDX-License-Identifier: MIT
/*
 * The sparse allreduce. The ranks gather how many entries each has, and then
 * the entries. Every rank adds up the same list, so all get the same bits.
 */
#include <ATen/OpMathType.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/empty.h>
#include <c10/util/hash.h>

#include "sparse.hpp"

namespace zcoll
{

/* @form is a hash of the dtype, the shape and how many dimensions are sparse. */
struct SparseHeader {
	uint64_t entries;
	uint64_t form;
};

/* Contiguous, with a row for each entry. */
struct SparseEntries {
	at::Tensor indices, values;
};

struct SparseSum {
	Tensors outputs;
	SparseEntries mine, all;
	SparseHeader header;
	std::vector<SparseHeader> headers;
};

static uint64_t form_of(const at::Tensor &tensor)
{
	return c10::get_hash(int(tensor.scalar_type()), tensor.sparse_dim(),
			     tensor.sizes().vec());
}

void check_sparse(const Tensors &tensors, const c10d::ReduceOp &op)
{
	TORCH_CHECK_VALUE(op.op_ == c10d::ReduceOp::SUM,
			  "zcoll: sparse tensors can only be summed");
	for (const at::Tensor &tensor : tensors)
		TORCH_CHECK_VALUE(
			tensor.is_cpu() && tensor.is_sparse() &&
				form_of(tensor) == form_of(tensors[0]),
			"zcoll: expected sparse CPU tensors of one type and shape");
}

static at::Tensor with_rows(const at::Tensor &model, int64_t rows)
{
	auto shape = model.sizes().vec();

	shape[0] = rows;
	return at::empty(shape, model.options());
}

static void gather_rows(Work &work, const std::vector<SparseHeader> &headers,
			const at::Tensor &mine, const at::Tensor &all)
{
	size_t row = all.numel() ? all.nbytes() / all.size(0) : 0;
	std::vector<size_t> bytes;

	for (const SparseHeader &header : headers)
		bytes.push_back(header.entries * row);
	work.start_call(zcoll_allgatherv, mine.const_data_ptr(), mine.nbytes(),
			all.mutable_data_ptr(), bytes.data(), nullptr,
			ZCOLL_U8);
}

static void gather_entries(Work &work, SparseSum &sum, int rank)
{
	int64_t total = 0;

	for (size_t other = 0; other < sum.headers.size(); other++) {
		TORCH_CHECK_VALUE(
			sum.headers[other].form == sum.header.form,
			"zcoll: ranks disagree on a sparse tensor's type or shape: rank ",
			rank, " has ", sum.outputs[0].scalar_type(), " ",
			sum.outputs[0].sizes(), ", but rank ", other,
			" does not");
		total += sum.headers[other].entries;
	}
	sum.all = { with_rows(sum.mine.indices, total),
		    with_rows(sum.mine.values, total) };
	gather_rows(work, sum.headers, sum.mine.indices, sum.all.indices);
	gather_rows(work, sum.headers, sum.mine.values, sum.all.values);
}

/* Short floating types are added as float32, and rounded once. */
static void add_up(const SparseSum &sum)
{
	at::AutoDispatchBelowADInplaceOrView hidden;
	at::ScalarType dtype = sum.all.values.scalar_type();
	at::Tensor wide = sum.all.values.to(at::toOpMathType(dtype));
	at::Tensor total = at::_sparse_coo_tensor_unsafe(
				   sum.all.indices.t().contiguous(), wide,
				   sum.outputs[0].sizes(),
				   wide.options().layout(at::kSparse))
				   .coalesce()
				   .to(dtype);

	for (const at::Tensor &output : sum.outputs)
		output.copy_(total);
}

static SparseEntries entries_of(const Tensors &tensors)
{
	at::AutoDispatchBelowADInplaceOrView hidden;
	at::Tensor local = tensors[0];

	for (size_t i = 1; i < tensors.size(); i++)
		local = local.add(tensors[i]);
	local = local.coalesce();
	return { local._indices().t().contiguous(),
		 local._values().resolve_conj().resolve_neg().contiguous() };
}

void sum_sparse(Work &work, const Tensors &tensors, int rank, int ranks)
{
	auto sum = std::make_shared<SparseSum>();

	sum->outputs = tensors;
	sum->mine = entries_of(tensors);
	sum->header = { uint64_t(sum->mine.values.size(0)),
			form_of(tensors[0]) };
	sum->headers.resize(ranks);
	work.before_delivery([sum] { add_up(*sum); });
	/* The line above keeps @sum for as long as the work needs it. */
	work.start_then(
		[&](zcoll_comm *comm, zcoll_opts *o) {
			return zcoll_allgather(comm, &sum->header,
					       sum->headers.data(),
					       sizeof(SparseHeader), ZCOLL_U8,
					       o);
		},
		[&work, &state = *sum, rank] {
			gather_entries(work, state, rank);
		});
}

} // namespace zcoll
