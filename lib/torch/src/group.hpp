/* SPDX-License-Identifier: MIT */
/* A communicator and its unfinished works, which may outlive their backend. */
#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "buffers.hpp"
#include "runtime/sequencer.hpp"

namespace zcoll
{

class Work;

/* Each call in progress holds a reference, and the last one destroys it. */
using Comm = std::shared_ptr<zcoll_comm>;

struct InitArgs {
	std::string id, name, paths;
	int rank, size, channels;
	milliseconds timeout;
};

class Group
{
public:
	static std::shared_ptr<Group> make(milliseconds timeout);

	/*
	 * Collective. If there is a communicator already, the new one replaces
	 * it. No call may start meanwhile.
	 */
	void connect(const InitArgs &args);

	/* Throws before connect(), after close(), and in a forked child. */
	Comm comm() const;
	void check_process() const;

	/*
	 * Waits for the collectives that a new one cannot be queued behind: for
	 * all if it @blocks, else for those that conflict with @footprint where
	 * a staging copy or another channel could overtake them.
	 */
	void await_conflicts(const Footprint &footprint, bool blocks);

	void abort();

	/*
	 * Local. Cancels the receives that no message comes for soon, and aborts
	 * unless all other works end by @deadline.
	 */
	void close(Clock::time_point deadline);

	/* At the interpreter's exit, after which no thread may take the GIL. */
	static void close_all();

	/* After Ctrl-C: aborts the groups whose futures stay unfinished. */
	static void release_futures();

	std::atomic<milliseconds> timeout;
	std::atomic<uint64_t> collectives = 0;
	size_t number = 0; /* the recorder's */
	/* For a stand-in. Set before its first call. */
	bool named_gloo = false;

private:
	friend class Work;
	using Works = std::vector<c10::intrusive_ptr<Work>>;
	using List = std::list<c10::intrusive_ptr<Work>>;

	static std::vector<std::shared_ptr<Group>> all();
	static Works select(const List &list,
			    const std::function<bool(const Work &)> &wanted);
	void await_sends(const Works &sends, Clock::time_point deadline);

	const unsigned int generation_ = generation();
	bool has_channels_ = false;
	milliseconds comm_timeout_;
	/* The program waited at once for its last asynchronous collective. */
	std::atomic<bool> waits_at_once_ = false;
	Sequencer sequencer_;

	/* Guarded by lock(). */
	Comm comm_;
	bool has_connected_ = false;
	List pending_collectives_, pending_messages_;
};

} // namespace zcoll
