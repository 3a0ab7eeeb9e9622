// SPDX-License-Identifier: MIT
/*
 * Splitting, merging, shrinking and reconfiguring.
 *
 * In c10d only the future members make these calls, while zcoll_split() and
 * zcoll_shrink() wait for every rank that is alive. So the members meet in the
 * store, as for a new group, under keys that depend on who they are: ranks
 * that disagree on that never meet.
 */
#include <cinttypes>
#include <random>

#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "backend.hpp"

namespace zcoll
{

/* torch.distributed.SHRINK_ABORT */
static constexpr int SHRINK_ABORT = 1;

static Store place_for(const Store &store, const char *purpose,
		       const auto &members)
{
	return c10::make_intrusive<c10d::PrefixStore>(
		c10::str("zcoll/", purpose, "/",
			 c10::sha1(c10::Join(",", members)).str()),
		store);
}

Membership Backend::successor(const Options *opts) const
{
	Membership next = membership_;

	next.args.timeout = opts ? opts->timeout : group_->timeout.load();
	TORCH_CHECK_VALUE(next.args.timeout.count() > 0,
			  "zcoll: the timeout must be a millisecond or more");
	if (opts && !opts->group_name.empty())
		next.name = opts->group_name;
	next.global_ranks.clear();
	next.known_as.clear();
	return next;
}

c10::intrusive_ptr<c10d::Backend> Backend::make_child(Membership next) const
{
	group_->check_process();
	auto child = c10::make_intrusive<Backend>(std::move(next), true);

	if (group_->named_gloo)
		child->take_gloos_name();
	return child;
}

/* @ranks are this group's. The result's rank is its size unless it is among them. */
Membership Backend::subset(const Options *opts,
			   const std::vector<int> &ranks) const
{
	Membership next = successor(opts);

	for (int rank : ranks)
		next.global_ranks.push_back(
			membership_.global_ranks[check_rank("member", rank)]);
	next.args.rank = std::ranges::find(ranks, rank_) - ranks.begin();
	next.args.size = ranks.size();
	next.known_as = ranks;
	return next;
}

/* PyTorch 2.13 writes a child's settings into the parent's own options. */
void Backend::restore_options()
{
	options_->timeout = group_->timeout;
	options_->group_name = membership_.name;
}

c10::intrusive_ptr<c10d::Backend>
Backend::split(const Store &store, const std::vector<int> &ranks,
	       const c10::intrusive_ptr<Options> &opts)
{
	auto restore = c10::make_scope_exit([this] { restore_options(); });
	Membership next = subset(opts.get(), ranks);

	if (next.args.rank == next.args.size)
		return nullptr;
	next.store = place_for(store, "split", ranks);
	return make_child(std::move(next));
}

/* The members come from unrelated jobs, so they have no other ranks in common. */
c10::intrusive_ptr<c10d::Backend>
Backend::merge(const Store &store, const c10::intrusive_ptr<Options> &opts,
	       const int &rank, const int &size)
{
	auto restore = c10::make_scope_exit([this] { restore_options(); });
	Membership next = successor(opts.get());

	TORCH_CHECK_VALUE(rank < size, "zcoll: over ", size,
			  " ranks have merged through this store");
	next.store = place_for(store, "merge", std::array{ size });
	next.args.rank = rank;
	next.args.size = size;
	return make_child(std::move(next));
}

c10::intrusive_ptr<c10d::Backend>
Backend::shrink(const std::vector<int64_t> &excluded, int flags,
		const c10::intrusive_ptr<Options> &opts)
{
	std::vector<bool> leaves(size_);
	std::vector<int> ranks;

	for (int64_t rank : excluded)
		leaves[check_rank("one to exclude", rank)] = true;
	TORCH_CHECK_VALUE(!leaves[rank_], "zcoll: rank ", rank_,
			  " cannot exclude itself");
	for (int rank = 0; rank < size_; rank++)
		if (!leaves[rank])
			ranks.push_back(rank);
	Membership next = subset(opts.get(), ranks);

	/* The default group has no list, and its ranks become the global ones. */
	if (options_->global_ranks_in_group.empty())
		next.global_ranks.clear();
	/* This also frees the other survivors from their calls. */
	if (flags & SHRINK_ABORT)
		abort();
	next.name += ":shrunk";
	next.store = place_for(membership_.store, "shrink", ranks);
	return make_child(std::move(next));
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE

/*
 * "zcoll:RANK:WORD". Handles sort by the global rank, and the random word tells
 * a replacement from the process that it replaces.
 */
static constexpr char HANDLE_FORM[] = "zcoll:%010" PRIu64 ":%016" PRIx64;

uint64_t Backend::random_word()
{
	std::random_device device;

	return std::uniform_int_distribution<uint64_t>()(device);
}

static std::string handle_of(uint64_t global_rank, uint64_t word)
{
	char text[64];

	std::snprintf(text, sizeof(text), HANDLE_FORM, global_rank, word);
	return text;
}

static uint64_t global_rank_of(const std::string &handle)
{
	uint64_t rank = 0, word = 0;

	TORCH_CHECK_VALUE(
		std::sscanf(handle.c_str(), HANDLE_FORM, &rank, &word) == 2 &&
			handle == handle_of(rank, word),
		"zcoll: \"", handle, "\" is not a handle of this backend");
	return rank;
}

static std::vector<std::string> in_order(const c10d::ReconfigureOptions &opts)
{
	auto given = std::visit(
		[](const auto &handles) {
			return std::vector(handles.begin(), handles.end());
		},
		opts.handles);
	auto sorted = given;

	std::ranges::sort(sorted);
	auto twice = std::ranges::adjacent_find(sorted);

	TORCH_CHECK_VALUE(twice == sorted.end(), "zcoll: the handle ", *twice,
			  " is given twice");
	return std::holds_alternative<decltype(given)>(opts.handles) ? given :
								       sorted;
}

c10d::ReconfigureHandle Backend::get_reconfigure_handle() const
{
	return handle_of(membership_.global_ranks[rank_], word_);
}

/* The old communicator stays until the new one stands, and if that fails. */
Backend::Handle Backend::reconfigure(const c10d::ReconfigureOptions &opts)
{
	std::vector<std::string> handles = in_order(opts);
	auto mine = std::ranges::find(handles, get_reconfigure_handle());
	Options limits("zcoll", opts.timeout.value_or(group_->timeout));
	Membership next = successor(&limits);

	for (const std::string &handle : handles)
		next.global_ranks.push_back(global_rank_of(handle));
	TORCH_CHECK_VALUE(mine != handles.end(),
			  "zcoll: this rank's handle is not among those given");
	next.args.rank = mine - handles.begin();
	next.args.size = handles.size();
	handles.push_back(std::to_string(opts.uuid));
	next.store = place_for(membership_.store, "reconfigure", handles);
	group_->check_process();
	group_->connect(meet(next));

	Guard held = lock();

	rank_ = next.args.rank;
	size_ = next.args.size;
	membership_.global_ranks = std::move(next.global_ranks);
	held.unlock();
	auto done = c10::make_intrusive<c10::ivalue::Future>(
		c10::ListType::ofTensors());

	done->markCompleted(c10::IValue(Tensors()));
	return c10d::Work::create_from_future(done);
}

#endif

} // namespace zcoll
