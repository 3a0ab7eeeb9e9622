/* SPDX-License-Identifier: MIT */
/*
 * The c10d backend. Its life cycle is in backend.cpp, and its collectives are
 * in calls/. membership.cpp makes one backend from another.
 */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <torch/headeronly/version.h>

#include "work.hpp"

namespace zcoll
{

using Store = c10::intrusive_ptr<c10d::Store>;

/* Who a group's ranks are, and where they meet. */
struct Membership {
	Store store;
	std::string name;
	InitArgs args; /* without the id and the name */
	std::vector<uint64_t> global_ranks; /* none for 0, 1, 2 ... */
	std::vector<int> known_as; /* in errors, if not by their new ranks */
};

/* Collective. Takes the GIL, and gives the arguments with the id and the name. */
InitArgs meet(const Membership &members);

class Backend final : public c10d::Backend
{
public:
	using Handle = c10::intrusive_ptr<c10d::Work>;
	using Lists = std::vector<Tensors>;
	using Splits = std::vector<int64_t>;

	/* Collective if it @connects. Otherwise reconfigure() has to. */
	Backend(Membership members, bool connects);
	~Backend() override;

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

	bool supportsSplitting() const override
	{
		return true;
	}

	bool supportsShrinking() const override
	{
		return true;
	}

	c10::intrusive_ptr<c10d::Backend>
	split(const Store &store, const std::vector<int> &ranks,
	      const c10::intrusive_ptr<Options> &opts) override;
	c10::intrusive_ptr<c10d::Backend>
	merge(const Store &store, const c10::intrusive_ptr<Options> &opts,
	      const int &rank, const int &size) override;
	c10::intrusive_ptr<c10d::Backend>
	shrink(const std::vector<int64_t> &excluded, int flags,
	       const c10::intrusive_ptr<Options> &opts) override;

#ifdef C10D_BACKEND_HAS_RECONFIGURE
	bool supportsReconfigure() const override
	{
		return true;
	}

	c10d::ReconfigureHandle get_reconfigure_handle() const override;
	Handle reconfigure(const c10d::ReconfigureOptions &opts) override;
#endif

	Handle barrier(const c10d::BarrierOptions &opts) override;
	void monitoredBarrier(const c10d::BarrierOptions &opts,
			      bool all_ranks) override;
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
	Membership successor(const Options *opts) const;
	c10::intrusive_ptr<c10d::Backend> make_child(Membership next) const;
	Membership subset(const Options *opts,
			  const std::vector<int> &ranks) const;
	void restore_options();

#ifdef C10D_BACKEND_HAS_RECONFIGURE
	static uint64_t random_word();

	const uint64_t word_ = random_word();
#endif

	/* The recorder reads the global ranks under lock(). */
	Membership membership_;
	const std::shared_ptr<Group> group_;
	const c10::intrusive_ptr<Options> options_;

	/* Guarded by lock(): the works since startCoalescing(). */
	std::optional<Works> coalesced_;
};

} // namespace zcoll
