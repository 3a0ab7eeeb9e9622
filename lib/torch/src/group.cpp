// SPDX-License-Identifier: MIT
/* Making, ordering work on, and closing a process group's communicator. */
#include <thread>

#include <ATen/Parallel.h>

#include "runtime/finisher.hpp"
#include "runtime/interrupt.hpp"
#include "scratch.hpp"
#include "work.hpp"

namespace zcoll
{

/* How long to wait for work that may never end, before going on without it. */
static constexpr milliseconds CLOSING_GRACE(2000);
static constexpr milliseconds CTRL_C_GRACE(400);
static constexpr milliseconds CALLBACK_GRACE(10000);

/* Guarded by lock(). Never freed, since threads outlive static destructors. */
static auto &groups = *new std::vector<std::weak_ptr<Group>>;

static Comm own(zcoll_comm *comm)
{
	return Comm(comm, [generation_made = generation()](zcoll_comm *unused) {
		if (generation_made == generation())
			zcoll_destroy(unused);
	});
}

/*
 * @arg is the number of threads for which the library has found CPUs. OpenMP wakes
 * its whole team, so a team that has grown since then is not used.
 */
static void parallel_for(size_t nr, zcoll_task_fn task, void *data,
			 void *arg) noexcept
{
	auto run = [=](int64_t first, int64_t end) {
		while (first < end)
			task(first++, data);
	};

	if (at::get_num_threads() > reinterpret_cast<intptr_t>(arg))
		run(0, nr);
	else
		at::parallel_for(0, nr, 1, run);
}

static Comm init_comm(const InitArgs &args)
{
	zcoll_init_opts opts = {};
	zcoll_comm *made;
	zcoll_id id = {};

	args.id.copy(id.text, sizeof(id.text) - 1);
	opts.size = sizeof(opts);
	opts.timeout_ms = args.timeout.count();
	opts.paths = args.paths.empty() ? nullptr : args.paths.c_str();
	opts.name = args.name.c_str();
	opts.id = &id;
	opts.rank = args.rank;
	opts.nr_ranks = args.size;
	if (intptr_t threads = at::get_num_threads(); threads > 1) {
		opts.parallel_for = parallel_for;
		opts.parallel_arg = reinterpret_cast<void *>(threads);
		opts.nr_threads = threads;
	}
	check(zcoll_init(&made, &opts));
	Comm comm = own(made);

	check(zcoll_set_idle(made, BlockingCall::idle, nullptr));
	return comm;
}

static Comm make_round_robin(const Comm &first, const InitArgs &args)
{
	std::vector<zcoll_comm *> members = { first.get() };
	std::vector<Comm> owned;
	zcoll_init_opts opts = {};
	zcoll_comm *made;

	opts.size = sizeof(opts);
	for (int i = 1; i < args.channels; i++) {
		std::string name = c10::str(args.name, ", channel ", i);

		opts.name = name.c_str();
		check(zcoll_dup(first.get(), &made, &opts));
		owned.push_back(own(made));
		members.push_back(made);
	}
	check(zcoll_round_robin(members.data(), members.size(), &made));
	return own(made);
}

std::shared_ptr<Group> Group::make(milliseconds timeout)
{
	auto group = std::make_shared<Group>();

	finisher::start();
	group->timeout = timeout;
	Guard held = lock();

	std::erase_if(groups, [](auto &other) { return other.expired(); });
	groups.push_back(group);
	return group;
}

/* The old one ends last, so that no member is still in its last call on it. */
void Group::connect(const InitArgs &args)
{
	Comm comm = init_comm(args);

	if (args.channels > 1)
		comm = make_round_robin(comm, args);
	close(Clock::now() + CLOSING_GRACE);
	has_channels_ = args.channels > 1;
	comm_timeout_ = args.timeout;
	collectives = 0;
	Guard held = lock();

	comm_.swap(comm);
	has_connected_ = true;
}

void Group::check_process() const
{
	if (generation_ != generation())
		raise(-ECHILD,
		      "the process group belongs to the process that this one was forked from");
}

Comm Group::comm() const
{
	check_process();
	Guard held = lock();
	Comm comm = comm_;
	bool was_open = has_connected_;

	held.unlock();
	if (!comm)
		raise(-ESHUTDOWN,
		      was_open ?
			      "the process group has been shut down" :
			      "the process group has no ranks until it is reconfigured");
	return comm;
}

Group::Works Group::select(const List &list,
			   const std::function<bool(const Work &)> &wanted)
{
	Guard held = lock();
	Works works;

	for (const auto &work : list)
		if (wanted(*work))
			works.push_back(work);
	return works;
}

void Group::await_conflicts(const Footprint &footprint, bool blocks)
{
	auto must_finish = [&](const Work &work) {
		return blocks || ((has_channels_ || footprint.stages() ||
				   work.footprint.stages()) &&
				  footprint.conflicts(work.footprint));
	};

	for (const auto &work :
	     select(pending_collectives_, std::ref(must_finish)))
		work->settle_by(Clock::time_point::max());
}

void Group::abort()
{
	Guard held = lock();
	Comm comm = comm_;

	held.unlock();
	if (comm && generation_ == generation())
		zcoll_abort(comm.get());
}

/*
 * Drops the small messages that have come and have no receive. A large one fails
 * the group, as it would once this rank had left, and so frees its sender.
 */
static void refuse_messages(zcoll_comm *comm)
{
	constexpr uint64_t WAIT_MS = 10;
	std::vector<char> buffer(2048);
	int err = 0;

	while (!err) {
		zcoll_request *request;
		zcoll_opts opts = {};

		opts.size = sizeof(opts);
		opts.request = &request;
		if (zcoll_recv(comm, buffer.data(), buffer.size(), ZCOLL_U8,
			       ZCOLL_ANY_SOURCE, ZCOLL_ANY_TAG, nullptr, &opts))
			return;
		zcoll_wait(request, WAIT_MS);
		zcoll_request_cancel(request);
		err = zcoll_wait(request, ZCOLL_FOREVER);
		zcoll_request_free(request);
	}
}

/* Ranks that are closing must not wait for each other to receive. */
void Group::await_sends(const Works &sends, Clock::time_point deadline)
{
	Guard held = lock();
	Comm comm = comm_;

	held.unlock();
	for (const auto &work : sends) {
		work->start_timeout();
		while (comm && Clock::now() + CLOSING_GRACE < deadline &&
		       !work->settle_by(Clock::now() + CLOSING_GRACE))
			refuse_messages(comm.get());
	}
}

void Group::close(Clock::time_point deadline)
{
	if (generation_ != generation())
		return;
	auto any = [](const Work &) { return true; };
	auto is_send = [](const Work &work) {
		return work.retrieveOpType() == c10d::OpType::SEND;
	};
	auto settle = [&](const Works &works, Clock::time_point by) {
		for (const auto &work : works)
			if (!work->settle_by(by)) {
				abort();
				work->settle_by(Clock::time_point::max());
			}
	};

	settle(select(pending_collectives_, any), deadline);
	Works sends = select(pending_messages_, is_send);

	await_sends(sends, deadline);
	settle(sends, deadline);
	Works receives = select(pending_messages_, any);
	auto given_up = std::min(deadline, Clock::now() + CLOSING_GRACE);

	for (const auto &work : receives)
		if (!work->settle_by(given_up))
			work->cancel();
	/* A receive that has matched a message meanwhile is not cancelled. */
	settle(receives, Clock::now() + CLOSING_GRACE);
	Guard held = lock();
	Comm last = std::move(comm_);

	held.unlock();
	/* A signal handler has closed it under the call that it interrupted. */
	if (last && BlockingCall::is_inside(last.get()))
		zcoll_abort(last.get());
	if (last)
		scratch::trim();
}

std::vector<std::shared_ptr<Group>> Group::all()
{
	std::vector<std::shared_ptr<Group>> alive;
	Guard held = lock();

	for (const auto &weak : groups)
		if (auto group = weak.lock())
			alive.push_back(std::move(group));
	return alive;
}

void Group::close_all()
{
	auto deadline = Clock::now() + CLOSING_GRACE;

	for (const auto &group : all())
		group->close(deadline);
	finisher::drain(Clock::now() + CALLBACK_GRACE);
}

void Group::release_futures()
{
	auto pressed = Clock::now();

	std::this_thread::sleep_for(CTRL_C_GRACE);
	for (const auto &group : all()) {
		Guard held = lock();
		auto is_stuck = [&](const auto &work) {
			return work->has_future_since(held, pressed);
		};
		bool stuck =
			std::ranges::any_of(group->pending_collectives_,
					    is_stuck) ||
			std::ranges::any_of(group->pending_messages_, is_stuck);

		held.unlock();
		if (stuck)
			group->abort();
	}
}

} // namespace zcoll
