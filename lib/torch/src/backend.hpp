/* SPDX-License-Identifier: MIT */
/*
 * The c10d backend. Its life cycle is in backend.cpp, and its collectives are
 * in operations.cpp and reductions.cpp.
 */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/headeronly/version.h>

#include "work.hpp"

namespace zcoll
{

class Backend final : public c10d::Backend
{
public:
	using Handle = c10::intrusive_ptr<c10d::Work>;
	using Lists = std::vector<Tensors>;
	using Splits = std::vector<int64_t>;

	explicit Backend(const InitArgs &args);

	zcoll_stats stats() const;
	void take_gloos_name();

	const std::string getBackendName() const override;
	c10::intrusive_ptr<Options> getBackendOptions() override;
	void setTimeout(milliseconds timeout) override;
	void setSequenceNumberForGroup() override;
	uint64_t getSequenceNumberForGroup() override;
	c10d::ErrorType getError() override;
	bool supportsTensorAlloc(c10::DeviceIndex device) override;
	at::Tensor allocateTensor(long size,
				  at::TensorOptions options) override;
	void startCoalescing() override;
	Handle endCoalescing() override;
	void abort() override;
	void shutdown() override;

	Handle barrier(const c10d::BarrierOptions &opts) override;
	void monitoredBarrier(const c10d::BarrierOptions &opts, bool) override;
	Handle broadcast(Tensors &tensors,
			 const c10d::BroadcastOptions &opts) override;
	Handle allreduce(Tensors &tensors,
			 const c10d::AllreduceOptions &opts) override;
	Handle allreduce_sparse(Tensors &tensors,
				const c10d::AllreduceOptions &opts) override;
	Handle allreduce_coalesced(
		Tensors &tensors,
		const c10d::AllreduceCoalescedOptions &opts) override;
	Handle reduce(Tensors &tensors,
		      const c10d::ReduceOptions &opts) override;
	Handle allgather(Lists &outputs, Tensors &inputs,
			 const c10d::AllgatherOptions &opts) override;
	Handle allgather_coalesced(Lists &outputs, Tensors &inputs,
				   const c10d::AllgatherOptions &opts) override;
	Handle gather(Lists &outputs, Tensors &inputs,
		      const c10d::GatherOptions &opts) override;
	Handle scatter(Tensors &outputs, Lists &inputs,
		       const c10d::ScatterOptions &opts) override;
	Handle reduce_scatter(Tensors &outputs, Lists &inputs,
			      const c10d::ReduceScatterOptions &opts) override;
	Handle alltoall(Tensors &outputs, Tensors &inputs,
			const c10d::AllToAllOptions &opts) override;
	Handle send(Tensors &tensors, int peer, int tag) override;
	Handle recv(Tensors &tensors, int peer, int tag) override;
	Handle recvAnysource(Tensors &tensors, int tag) override;

	/* 2.14 has new names for these five, which lead here. */
	Handle _allgather_base(at::Tensor &output, at::Tensor &input,
			       const c10d::AllgatherOptions &opts) override;
	Handle allgather_into_tensor_coalesced(
		Tensors &outputs, Tensors &inputs,
		const c10d::AllgatherOptions &opts) override;
	Handle
	_reduce_scatter_base(at::Tensor &output, at::Tensor &input,
			     const c10d::ReduceScatterOptions &opts) override;
	Handle reduce_scatter_tensor_coalesced(
		Tensors &outputs, Tensors &inputs,
		const c10d::ReduceScatterOptions &opts) override;
	Handle alltoall_base(at::Tensor &output, at::Tensor &input,
			     Splits &output_splits, Splits &input_splits,
			     const c10d::AllToAllOptions &opts) override;

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
	Handle gather_single(at::Tensor &output, at::Tensor &input,
			     const c10d::GatherOptions &opts) override;
#endif

private:
	using Works = std::vector<c10::intrusive_ptr<Work>>;

	Handle run(const Call &call, const Operands &operands, Tensors results,
		   Work::Body body);
	Handle receive(c10d::OpType type, const char *name, Tensors &tensors,
		       int peer, int tag);
	int check_rank(const char *role, int64_t rank) const;
	const Tensors &per_rank(const Tensors &list) const;
	void check_blocks(const at::Tensor &whole,
			  const at::Tensor &block) const;

	const std::shared_ptr<Group> group_;
	const c10::intrusive_ptr<Options> options_;

	/* Guarded by lock(): the works since startCoalescing(). */
	std::optional<Works> coalesced_;
};

} // namespace zcoll
