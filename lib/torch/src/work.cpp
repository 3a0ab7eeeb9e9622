// SPDX-License-Identifier: MIT
#include <ATen/record_function.h>

#include "finisher.hpp"
#include "interrupt.hpp"
#include "work.hpp"

namespace zcoll
{

static std::optional<Tensors> for_profiler(const Operands &operands)
{
	if (!at::hasCallbacks())
		return std::nullopt;
	return (operands.inputs.empty() ? operands.outputs : operands.inputs)
		.vec();
}

Work::Work(std::shared_ptr<Group> group, const Comm &comm, const Call &call,
	   Footprint touched, const Operands &operands, Tensors results)
    : c10d::Work(zcoll_rank(comm.get()), call.type,
		 at::hasCallbacks() ? call.name : nullptr,
		 for_profiler(operands)),
      footprint(std::move(touched)), buffers_(operands, footprint),
      group_(std::move(group)), call_(call), results_(std::move(results)),
      comm_(comm.get()), needs_turn_(!finisher::is_caller())
{
}

c10::intrusive_ptr<Work> Work::run(const std::shared_ptr<Group> &group,
				   const Call &call, const Operands &operands,
				   Tensors results, Body body)
{
	bool ordered = is_collective(call.type);
	Footprint touched(operands);
	Comm comm = group->comm();

	if (BlockingCall::is_inside(comm.get()))
		raise(-EDEADLK,
		      "a signal handler cannot use the process group whose call it has interrupted");
	if (ordered)
		group->make_way(touched, call.blocks);
	auto work = c10::make_intrusive<Work>(group, comm, call,
					      std::move(touched), operands,
					      std::move(results));

	if (ordered)
		work->sequence_ = ++group->collectives;
	if (!call.blocks) {
		work->run_in_background(body);
		return work;
	}
	body(*work);
	work->buffers_.deliver();
	work->buffers_ = {};
	work->finish();
	work->stage_ = COMPLETE;
	return work;
}

void Work::run_in_background(Body body)
{
	Guard held = lock();

	started_ = Clock::now();
	place_ = group_->pending_.insert(
		group_->pending_.end(),
		c10::intrusive_ptr<Work>::reclaim_copy(this));
	held.unlock();
	try {
		body(*this);
	} catch (...) {
		end_part("the call was refused");
		throw;
	}
	end_part(nullptr);
}

void Work::start(Part part)
{
	zcoll_opts opts = {};

	opts.size = sizeof(opts);
	opts.timeout_ms = call_.timeout.count() > 0 ?
				  call_.timeout.count() :
				  group_->timeout.load().count();
	if (call_.blocks) {
		BlockingCall blocking(comm_);
		int err = part(comm_, &opts);

		blocking.rethrow();
		check(err);
		return;
	}
	opts.done = on_done;
	opts.done_arg = this;
	Guard held = lock();

	parts_++;
	held.unlock();
	if (int err = part(comm_, &opts)) {
		end_part(nullptr);
		check(err);
	}
}

void Work::follow(const c10::intrusive_ptr<Work> &other)
{
	auto future = other->getFuture();
	Guard held = lock();

	parts_++;
	held.unlock();
	/* Whoever runs the callback holds @other; the group holds this work. */
	future->addCallback([this, part = other.get()](c10::ivalue::Future &) {
		end_part(part->failure_ ? part->error_.c_str() : nullptr);
	});
}

void Work::on_done(int err, void *work)
{
	static_cast<Work *>(work)->end_part(err ? zcoll_last_error() : nullptr);
}

/* On the progress thread, so it must not drop the last reference. */
void Work::end_part(const char *error)
{
	Guard held = lock();

	if (error && error_.empty())
		error_ = error;
	if (--parts_)
		return;
	stage_ = ENDED;
	changed_.notify_all();
	if (future_ || !sleepers_)
		finisher::post(
			held, [work = *place_] { work->conclude(true); },
			needs_turn_);
}

/* Takes no GIL, since a thread that waits for it may hold that. */
void Work::settle()
{
	Guard held = lock();

	if (stage_ != ENDED) {
		changed_.wait(held, [&] { return stage_ >= SETTLED; });
		return;
	}
	stage_ = SETTLING;
	held.unlock();
	try {
		if (!error_.empty())
			raise(-EIO, error_);
		buffers_.deliver();
	} catch (const std::exception &failure) {
		failure_ = std::current_exception();
		if (error_.empty())
			error_ = failure.what();
	}
	held.lock();
	/* The caller has a reference too. */
	group_->pending_.erase(place_);
	stage_ = SETTLED;
	changed_.notify_all();
}

/* Only a finisher may come @with_future: that keeps callbacks in order. */
void Work::conclude(bool with_future)
{
	settle();
	Guard held = lock();

	if ((future_ && !with_future) || std::exchange(concluding_, true))
		return;
	held.unlock();
	if (future_)
		resolve(*future_);
	else
		publish();
	buffers_ = {};
}

void Work::resolve(c10::ivalue::Future &future)
{
	try {
		if (failure_)
			future.setError(failure_);
		else
			future.markCompleted(c10::IValue(results_));
	} catch (const std::exception &failure) {
		TORCH_WARN("zcoll: a future's callback failed: ",
			   failure.what());
	}
}

void Work::publish()
{
	finish(failure_);
	Guard held = lock();

	stage_ = COMPLETE;
	changed_.notify_all();
}

/* A sleeper that sees the work end concludes it, which saves a wake-up. */
bool Work::await(Stage wanted, Clock::time_point deadline)
{
	while (stage_ < wanted) {
		group_->check_process();
		if (stage_ >= ENDED)
			conclude(false);
		Guard held = lock();
		bool woken;

		sleepers_++;
		woken = changed_.wait_until(
			held, std::min(deadline, Clock::now() + SIGNAL_PERIOD),
			[&] { return stage_ >= wanted || stage_ == ENDED; });
		sleepers_--;
		held.unlock();
		if (woken)
			continue;
		if (Clock::now() >= deadline)
			return false;
		try {
			if (on_main_thread())
				run_signal_handlers();
		} catch (...) {
			/* Nothing may write to the tensors once this returns. */
			abort();
			held.lock();
			changed_.wait(held, [&] { return stage_ >= ENDED; });
			held.unlock();
			conclude(false);
			throw;
		}
	}
	return true;
}

bool Work::settle_by(Clock::time_point deadline)
{
	return await(SETTLED, deadline);
}

bool Work::wait(milliseconds timeout)
{
	constexpr std::chrono::hours century(100 * 365 * 24);
	bool forever = timeout.count() <= 0 || timeout > century;

	if (!await(COMPLETE,
		   forever ? Clock::time_point::max() : Clock::now() + timeout))
		raise(-ETIMEDOUT,
		      c10::str("the wait for ", call_.name, " timed out after ",
			       timeout.count(), " ms; the operation goes on"));
	if (failure_)
		std::rethrow_exception(failure_);
	synchronize();
	return true;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture()
{
	auto fresh = c10::make_intrusive<c10::ivalue::Future>(
		c10::ListType::ofTensors());
	Guard held = lock();

	if (!future_ && stage_ == RUNNING) {
		/* The first callback, so wait() does not wait for the others. */
		fresh->addCallback(
			[this](c10::ivalue::Future &) { publish(); });
		future_ = fresh;
	}
	if (future_)
		return future_;
	held.unlock();
	await(COMPLETE, Clock::time_point::max());
	resolve(*fresh);
	return fresh;
}

bool Work::has_future_since(const Guard &, Clock::time_point then) const
{
	return future_ && stage_ == RUNNING && started_ <= then;
}

bool Work::isCompleted()
{
	Guard held = lock();

	return stage_ == COMPLETE || (future_ && future_->completed());
}

std::exception_ptr Work::exception() const
{
	return stage_ >= SETTLED ? failure_ : nullptr;
}

bool Work::isSuccess() const
{
	return !exception();
}

int Work::sourceRank() const
{
	TORCH_CHECK(stage_ >= SETTLED &&
			    (call_.type == c10d::OpType::RECV ||
			     call_.type == c10d::OpType::RECVANYSOURCE),
		    "zcoll: only a finished receive has a source rank");
	return envelope.rank;
}

Tensors Work::result()
{
	TORCH_CHECK(isCompleted(), "zcoll: ", call_.name,
		    " has no result yet: wait for it first");
	if (failure_)
		std::rethrow_exception(failure_);
	return results_;
}

void Work::abort()
{
	if (stage_ == RUNNING)
		group_->abort();
}

uint64_t Work::getSequencenumber() const
{
	return sequence_;
}

} // namespace zcoll
