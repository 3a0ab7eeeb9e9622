// SPDX-License-Identifier: MIT
/* Starting a work's parts, waiting for them, and completing its future. */
#include <cstring>

#include <ATen/record_function.h>

#include "runtime/finisher.hpp"
#include "runtime/interrupt.hpp"
#include "work.hpp"

namespace zcoll
{

/* A wait that comes this soon after its call has left nothing to overlap with. */
static constexpr std::chrono::microseconds AT_ONCE(500);

static std::optional<Tensors> for_profiler(const Operands &operands)
{
	if (!at::hasCallbacks())
		return std::nullopt;
	if (!operands.sparse.empty())
		return operands.sparse.vec();
	return (operands.inputs.empty() ? operands.outputs : operands.inputs)
		.vec();
}

/* Programs look for a stand-in's events under Gloo's names. */
static std::string profiler_title(const Group &group, const Call &call)
{
	if (!group.named_gloo)
		return call.name;
	if (call.type == c10d::OpType::RECVANYSOURCE)
		return "gloo:recvAnySource";
	return std::string("gloo") + std::strchr(call.name, ':');
}

/* For a message that will go through raise() again. */
static std::string without_prefix(const std::string &message)
{
	constexpr std::string_view prefix = "zcoll: ";

	return message.substr(message.starts_with(prefix) ? prefix.size() : 0);
}

Work::Work(std::shared_ptr<Group> group, const Comm &comm, const Call &call,
	   Footprint touched, const Operands &operands, Tensors results)
    : c10d::Work(zcoll_rank(comm.get()), call.type,
		 at::hasCallbacks() ? profiler_title(*group, call).c_str() :
				      nullptr,
		 for_profiler(operands)),
      footprint(std::move(touched)), buffers_(operands, footprint),
      group_(std::move(group)), call_(call), results_(std::move(results)),
      comm_(comm.get()), needs_turn_(!finisher::is_caller())
{
}

Work::~Work()
{
	if (group_->generation_ == generation())
		zcoll_request_free(message_);
}

Group::List &Work::pending() const
{
	return is_collective(call_.type) ? group_->pending_collectives_ :
					   group_->pending_messages_;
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
		group->await_conflicts(touched, call.blocks);
	auto work = c10::make_intrusive<Work>(group, comm, call,
					      std::move(touched), operands,
					      std::move(results));

	if (ordered) {
		work->sequence_ = ++group->collectives;
		work->ticket_.start(group->number, work->sequence_, call.type,
				    call.name,
				    milliseconds(work->options().timeout_ms),
				    operands);
	}
	if (!call.blocks) {
		work->run_in_background(body);
		return work;
	}
	body(*work);
	work->ticket_.end(recorder::COMPLETED);
	work->buffers_.deliver();
	work->buffers_ = {};
	work->finish();
	work->stage_ = COMPLETE;
	return work;
}

void Work::run_in_background(Body body)
{
	Guard held = lock();

	starts_here_ = is_collective(call_.type) && needs_turn_ &&
		       group_->waits_at_once_.exchange(false);
	started_ = Clock::now();
	place_ = pending().insert(pending().end(),
				  c10::intrusive_ptr<Work>::reclaim_copy(this));
	held.unlock();
	try {
		body(*this);
	} catch (...) {
		end_part("the call was refused");
		throw;
	}
	end_part(nullptr, true);
	if (stage_ == ENDED && starts_here_)
		conclude(false);
	returned_ = Clock::now();
}

zcoll_opts Work::options() const
{
	zcoll_opts opts = {};

	opts.size = sizeof(opts);
	if (c10d::isP2POp(call_.type))
		opts.timeout_ms = ZCOLL_FOREVER; /* until start_timeout() */
	else if (call_.timeout.count() > 0)
		opts.timeout_ms = call_.timeout.count();
	else
		opts.timeout_ms = group_->timeout.load().count();
	return opts;
}

/* The library's shortest path is for calls without options. */
const zcoll_opts *Work::unless_default(const zcoll_opts *opts) const
{
	bool plain = call_.blocks && !opts->scale &&
		     opts->timeout_ms ==
			     uint64_t(group_->comm_timeout_.count());

	return plain ? nullptr : opts;
}

void Work::start(Part part)
{
	if (!call_.blocks) {
		launch(part, on_done);
		return;
	}
	zcoll_opts opts = options();
	BlockingCall blocking(comm_);
	int err = part(comm_, &opts);

	blocking.rethrow();
	check(err);
}

/* Either throws, or has @done called once. */
void Work::launch(Part part, zcoll_done_fn done)
{
	bool is_message = c10d::isP2POp(call_.type);
	zcoll_request *request = nullptr;
	zcoll_opts opts = options();
	std::optional<Sequencer::Place> place;

	opts.done = done;
	opts.done_arg = this;
	opts.request = is_message ? &request : nullptr;
	Guard held = lock();

	if (!is_message && !resumed_ && !group_->sequencer_.is_clear(held))
		place = group_->sequencer_.reserve(held);
	if (done == on_first_done)
		rest_place_ = group_->sequencer_.reserve(held);
	parts_++;
	held.unlock();
	if (starts_here_ && !place && done == on_done && !resumed_)
		opts.flags |= ZCOLL_START_HERE;
	if (int err = place ? launch_later(part, opts, *place) :
			      part(comm_, &opts)) {
		std::string why = zcoll_last_error();

		if (done == on_first_done)
			group_->sequencer_.fill(rest_place_, [] {});
		end_part(nullptr);
		raise(err, why);
	}
	if (is_message) {
		held.lock();
		message_ = request;
	}
}

/* A persistent request is checked now, but takes its turn when it is started. */
int Work::launch_later(Part part, zcoll_opts &opts, Sequencer::Place place)
{
	zcoll_request *request = nullptr;

	opts.flags |= ZCOLL_PERSISTENT;
	opts.request = &request;
	int err = part(comm_, &opts);

	group_->sequencer_.fill(place, [request, done = opts.done, this] {
		if (int refusal = request ? zcoll_start(request) : 0)
			done(refusal, this);
		zcoll_request_free(request);
	});
	return err;
}

void Work::start_then(Part first, std::function<void()> rest)
{
	if (call_.blocks) {
		start(first);
		rest();
		return;
	}
	rest_ = std::move(rest);
	launch(first, on_first_done);
}

/* The rest allocates, which is too long a job for the progress thread. */
void Work::on_first_done(int err, void *arg)
{
	Work *work = static_cast<Work *>(arg);
	Guard held = lock();

	if (err && work->error_.empty())
		work->error_ = zcoll_last_error();
	finisher::post(
		held,
		[work, group = work->group_] {
			group->sequencer_.fill(work->rest_place_,
					       [work] { work->resume(); });
		},
		false);
}

/* Ends the first part only now, so that the work lasts until the rest has begun. */
void Work::resume()
{
	Guard held = lock();
	bool failed = !error_.empty();

	resumed_ = true;
	held.unlock();
	try {
		if (!failed) {
			Comm alive = group_->comm();

			rest_();
		}
		end_part(nullptr);
	} catch (const c10::Error &failure) {
		end_part(without_prefix(failure.msg()).c_str());
	} catch (const std::exception &failure) {
		end_part(failure.what());
	}
}

/* As on Gloo, a message's time runs from when the program begins to wait for it. */
void Work::start_timeout()
{
	Guard held = lock();
	zcoll_request *request = timed_ ? nullptr : message_;
	auto followed = followed_;

	timed_ = message_;
	held.unlock();
	if (request)
		zcoll_request_set_timeout(request,
					  group_->timeout.load().count());
	for (const auto &work : followed)
		work->start_timeout();
}

void Work::cancel()
{
	Guard held = lock();
	zcoll_request *request = message_;

	held.unlock();
	if (request)
		zcoll_request_cancel(request);
}

void Work::follow(const c10::intrusive_ptr<Work> &other)
{
	auto future = other->future();
	Guard held = lock();

	followed_.push_back(other);
	parts_++;
	held.unlock();
	/* Whoever runs the callback holds @other; the group holds this work. */
	future->addCallback([this, part = other.get()](c10::ivalue::Future &) {
		end_part(part->failure_ ? part->error_.c_str() : nullptr);
	});
}

void Work::on_done(int err, void *work)
{
	static_cast<Work *>(work)->end_part(err ? last_error(err).c_str() :
						  nullptr);
}

/* On the progress thread, so it must not drop the last reference. */
void Work::end_part(const char *error, bool by_caller)
{
	Guard held = lock();

	if (error && error_.empty())
		error_ = error;
	if (--parts_)
		return;
	ticket_.end(error_.empty() ? recorder::COMPLETED : recorder::FAILED);
	stage_ = ENDED;
	changed_.notify_all();
	if (!(by_caller && starts_here_) && (future_ || !sleepers_))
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
	pending().erase(place_);
	stage_ = SETTLED;
	changed_.notify_all();
}

/*
 * Only a finisher thread may pass @with_future, which keeps callbacks in order.
 */
void Work::conclude(bool with_future)
{
	settle();
	Guard held = lock();

	if ((future_ && !with_future) || std::exchange(concluding_, true))
		return;
	held.unlock();
	/* Whoever the future wakes may stop the profiler, which frees the event. */
	if (auto end_event = std::exchange(recordFunctionEndCallback_, nullptr))
		end_event();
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
		if (deadline == Clock::time_point::max())
			start_timeout();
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
	auto deadline = timeout.count() > 0 ?
				Clock::now() + std::min<milliseconds>(timeout,
								      century) :
				Clock::time_point::max();

	if (!call_.blocks && sequence_ == group_->collectives &&
	    Clock::now() - returned_ < AT_ONCE)
		group_->waits_at_once_ = true;
	if (!await(COMPLETE, deadline))
		raise(-ETIMEDOUT,
		      c10::str("the wait for ", call_.name, " timed out after ",
			       timeout.count(), " ms; the operation goes on"));
	if (failure_)
		std::rethrow_exception(failure_);
	synchronize();
	return true;
}

/* torch does the waiting for a future, so its time runs from now. */
c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture()
{
	if (!is_collective(call_.type) && group_->generation_ == generation())
		start_timeout();
	return future();
}

c10::intrusive_ptr<c10::ivalue::Future> Work::future()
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
