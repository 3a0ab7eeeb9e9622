// SPDX-License-Identifier: MIT
/* The backend's life cycle, options, tensor allocation and coalescing. */
#include <numeric>

#include "backend.hpp"
#include "memory.hpp"
#include "scratch.hpp"

namespace zcoll
{

Backend::Backend(Membership members, bool connects)
    : c10d::Backend(members.args.rank, members.args.size),
      membership_(std::move(members)),
      group_(Group::make(membership_.args.timeout)),
      options_(c10::make_intrusive<Options>("zcoll", membership_.args.timeout))
{
	auto &ranks = membership_.global_ranks;

	if (connects)
		group_->connect(meet(membership_));
	options_->group_name = membership_.name;
	options_->global_ranks_in_group = ranks;
	if (ranks.empty()) {
		ranks.resize(size_);
		std::iota(ranks.begin(), ranks.end(), 0);
	}
	init();
	/* Under TORCH_DISTRIBUTED_DEBUG=DETAIL, torch names only its wrapper. */
	group_->number = recorder::add_group([this] {
		return recorder::Description{
			pg_uid_.empty() ? membership_.name : pg_uid_, pg_desc_,
			membership_.global_ranks
		};
	});
}

Backend::~Backend()
{
	recorder::remove_group(group_->number);
}

zcoll_stats Backend::stats() const
{
	zcoll_stats stats = {};

	stats.size = sizeof(stats);
	check(zcoll_get_stats(group_->comm().get(), &stats));
	return stats;
}

void Backend::take_gloos_name()
{
	group_->named_gloo = true;
}

const std::string Backend::getBackendName() const
{
	return group_->named_gloo ? "gloo" : options_->backend;
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions()
{
	return options_;
}

void Backend::setTimeout(milliseconds timeout)
{
	TORCH_CHECK_VALUE(timeout.count() > 0,
			  "zcoll: the timeout must be a millisecond or more");
	options_->timeout = timeout;
	group_->timeout = timeout;
}

/* All ranks start from 0. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
	return group_->collectives;
}

c10d::ErrorType Backend::getError()
{
	switch (zcoll_async_error(group_->comm().get())) {
	case 0:
		return c10d::ErrorType::SUCCESS;
	case -ETIMEDOUT:
		return c10d::ErrorType::TIMEOUT;
	case -ECONNRESET:
		return c10d::ErrorType::REMOTE_ERROR;
	default:
		return c10d::ErrorType::COMM_ERROR;
	}
}

/* DDP calls this for its buckets. The CPU has no device index. */
bool Backend::supportsTensorAlloc(c10::DeviceIndex device)
{
	return device < 0;
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options)
{
	bool on_cpu = options.device().is_cpu();

	if (on_cpu && scratch::policy == scratch::Policy::SCRATCH)
		return scratch::empty(size, options.dtype().toScalarType());
	try {
		if (on_cpu && scratch::policy == scratch::Policy::COPY_ON_FORK)
			return empty(size, options.dtype().toScalarType(),
				     OnFork::COPY);
	} catch (const c10::OutOfMemoryError &) {
		/* Ordinary memory is only slower. */
	}
	return at::empty(size, options);
}

Backend::Handle Backend::run(const Call &call, const Operands &operands,
			     Tensors results, Work::Body body)
{
	auto work = Work::run(group_, call, operands, std::move(results), body);
	Guard held = lock();

	if (coalesced_)
		coalesced_->push_back(work);
	return work;
}

/* Calls start at once all the same: no order of them can deadlock. */
void Backend::startCoalescing()
{
	std::optional<Works> abandoned = Works();
	Guard held = lock();

	coalesced_.swap(abandoned);
}

Backend::Handle Backend::endCoalescing()
{
	Guard held = lock();
	auto works = std::exchange(coalesced_, std::nullopt);

	held.unlock();
	TORCH_CHECK(works, "zcoll: coalescing has not been started");
	return run({ c10d::OpType::COALESCED, "zcoll:coalesced", {}, false },
		   {}, {}, [&](Work &whole) {
			   for (const auto &work : *works)
				   whole.follow(work);
		   });
}

void Backend::abort()
{
	group_->abort();
}

void Backend::shutdown()
{
	group_->close(Clock::time_point::max());
}

} // namespace zcoll
