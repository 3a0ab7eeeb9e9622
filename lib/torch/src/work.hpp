/* SPDX-License-Identifier: MIT */
/* One c10d call, from its start to the completion of its future. */
#pragma once

#include <condition_variable>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "group.hpp"
#include "recorder.hpp"

namespace zcoll
{

/* @name is the profiler's. A @timeout that is not positive means the group's. */
struct Call {
	c10d::OpType type;
	const char *name;
	milliseconds timeout;
	bool blocks;
};

/* A coalesced work only stands for others, which may be messages. */
inline bool is_collective(c10d::OpType type)
{
	return !c10d::isP2POp(type) && type != c10d::OpType::COALESCED;
}

class Work final : public c10d::Work
{
public:
	/* One call into the library. It may add to the options. */
	using Part = c10::function_ref<int(zcoll_comm *, zcoll_opts *)>;
	using Body = c10::function_ref<void(Work &)>;

	/* Stages @operands, and has @body start() or follow() each part. */
	static c10::intrusive_ptr<Work> run(const std::shared_ptr<Group> &group,
					    const Call &call,
					    const Operands &operands,
					    Tensors results, Body body);

	void start(Part part);
	void follow(const c10::intrusive_ptr<Work> &other);

	/* Starts fn(comm, args..., opts). */
	void start_call(auto fn, auto... args)
	{
		start([&](zcoll_comm *comm, zcoll_opts *opts) {
			return fn(comm, args..., unless_default(opts));
		});
	}

	/* The same, with the scale of @reduction among the options. */
	void start_reduction(const Reduction &reduction, auto fn, auto... args)
	{
		start([&](zcoll_comm *comm, zcoll_opts *opts) {
			return fn(comm, args...,
				  unless_default(reduction.scaled(opts)));
		});
	}

	/*
	 * Starts @first, and once that has succeeded runs @rest, which starts
	 * parts that depend on its result. No other collective comes between.
	 * This must be the last that the body does.
	 */
	void start_then(Part first, std::function<void()> rest);

	/* @epilogue runs if all parts succeed, and is kept until they have ended. */
	void before_delivery(std::function<void()> epilogue)
	{
		buffers_.epilogue = std::move(epilogue);
	}

	/* For @body: the operands' buffers. */
	c10::ArrayRef<zcoll_span> ins() const
	{
		return buffers_.ins;
	}

	c10::ArrayRef<zcoll_span> outs() const
	{
		return buffers_.outs;
	}

	/* Waits until the outputs are in place, or the work has failed. */
	bool settle_by(Clock::time_point deadline);

	/* A message has no timeout until this, or a wait without a deadline. */
	void start_timeout();

	/* Ends a receive that has no message yet, without harm to the group. */
	void cancel();

	bool has_future_since(const Guard &held, Clock::time_point then) const;

	bool isCompleted() override;
	bool isSuccess() const override;
	std::exception_ptr exception() const override;
	int sourceRank() const override;
	Tensors result() override;
	bool wait(milliseconds timeout) override;
	void abort() override;
	c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
	uint64_t getSequencenumber() const override;

	/* For run() alone. */
	Work(std::shared_ptr<Group> group, const Comm &comm, const Call &call,
	     Footprint touched, const Operands &operands, Tensors results);
	~Work() override;

	const Footprint footprint;
	zcoll_envelope envelope = {};

private:
	enum Stage {
		RUNNING,
		ENDED, /* the library has released the buffers */
		SETTLING,
		SETTLED, /* outputs are delivered, and @failure_ is final */
		COMPLETE, /* the future, if there is one, has its value */
	};

	static void on_done(int err, void *work);
	static void on_first_done(int err, void *work);
	Group::List &pending() const;
	void run_in_background(Body body);
	void launch(Part part, zcoll_done_fn done);
	int launch_later(Part part, zcoll_opts &opts, Sequencer::Place place);
	void resume();
	zcoll_opts options() const;
	const zcoll_opts *unless_default(const zcoll_opts *opts) const;
	c10::intrusive_ptr<c10::ivalue::Future> future();
	void end_part(const char *error, bool by_caller = false);
	bool await(Stage wanted, Clock::time_point deadline);
	void settle();
	void conclude(bool with_future);
	void resolve(c10::ivalue::Future &future);
	void publish();

	Buffers buffers_;
	const std::shared_ptr<Group> group_;
	const Call call_;
	const Tensors results_;
	zcoll_comm *const comm_; /* valid during run() and resume() */
	const bool needs_turn_;
	uint64_t sequence_ = 0;
	recorder::Ticket ticket_;
	Clock::time_point started_, returned_;
	bool starts_here_ = false;
	std::exception_ptr failure_;

	/* Of start_then(). */
	std::function<void()> rest_;
	Sequencer::Place rest_place_;
	bool resumed_ = false;

	/* Written under the lock. */
	std::atomic<Stage> stage_ = RUNNING;
	std::condition_variable changed_;
	int parts_ = 1; /* one is run()'s own */
	int sleepers_ = 0;
	bool concluding_ = false;
	bool timed_ = false;
	zcoll_request *message_ = nullptr; /* of a send or a receive */
	std::vector<c10::intrusive_ptr<Work>> followed_;
	std::string error_;
	c10::intrusive_ptr<c10::ivalue::Future> future_;
	Group::List::iterator place_;
};

} // namespace zcoll
