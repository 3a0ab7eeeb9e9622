// SPDX-License-Identifier: MIT
/* The module zcoll._C, which holds all code that calls Python. */
#include <c10/core/CPUAllocator.h>
#include <torch/csrc/utils/pybind.h>

#include "backend.hpp"
#include "memory.hpp"
#include "runtime/interrupt.hpp"
#include "scratch.hpp"

namespace zcoll
{

void run_signal_handlers()
{
	py::gil_scoped_acquire gil;

	if (PyErr_CheckSignals())
		throw py::error_already_set();
}

static std::string create_id()
{
	zcoll_id id;

	check(zcoll_id_create(&id));
	return id.text;
}

InitArgs meet(const Membership &members)
{
	py::gil_scoped_acquire gil;
	InitArgs args = members.args;
	py::object bootstrap =
		py::module_::import("zcoll._bootstrap")
			.attr("Bootstrap")(members.store, args.size,
					   args.timeout.count() / 1000.0,
					   members.known_as);

	args.name = "group " + members.name;
	args.id = py::str(bootstrap.attr("root_id")(args.rank, args.channels));
	return args;
}

static c10::intrusive_ptr<Backend> join(Store store, std::string name,
					std::string paths, int rank, int size,
					int channels, int64_t timeout_ms,
					std::vector<uint64_t> global_ranks,
					bool connects)
{
	Membership members = { std::move(store),
			       std::move(name),
			       { {},
				 {},
				 std::move(paths),
				 rank,
				 size,
				 channels,
				 milliseconds(timeout_ms) },
			       std::move(global_ranks),
			       {} };
	py::gil_scoped_release no_gil;

	return c10::make_intrusive<Backend>(std::move(members), connects);
}

static void add_operands(py::dict &named, const recorder::Entry &entry)
{
	py::list inputs, outputs;

	for (auto at = entry.shapes.begin(); at != entry.shapes.end();
	     at += 2 + at[1])
		(inputs.size() < entry.nr_inputs ? inputs : outputs)
			.append(py::make_tuple(
				c10::toString(at::ScalarType(at[0])),
				std::vector(at + 2, at + 2 + at[1])));
	named["inputs"] = inputs;
	named["outputs"] = outputs;
}

static void add_frames(py::list &lines, const recorder::Dump &dump)
{
	std::vector<torch::CapturedTraceback *> stacks;
	torch::CapturedTraceback none;
	std::vector<py::dict> known;

	for (const auto &line : dump.lines)
		stacks.push_back(line.traceback ? line.traceback.get() : &none);
	auto symbols = torch::symbolize(stacks);

	for (const auto &frame : symbols.all_frames)
		known.emplace_back(py::arg("name") = frame.funcname,
				   py::arg("filename") = frame.filename,
				   py::arg("line") = frame.lineno);
	for (size_t i = 0; i < stacks.size(); i++) {
		py::list frames;

		for (uint64_t frame : symbols.tracebacks[i])
			frames.append(known[frame]);
		lines[i]["frames"] = frames;
	}
}

static py::tuple recorded(bool with_frames)
{
	recorder::Dump dump = recorder::dump();
	py::list lines, described;

	for (const auto &line : dump.lines) {
		py::dict named;

		named["id"] = line.id;
		named["group"] = line.group;
		named["sequence"] = line.sequence;
		named["type"] = line.type;
		named["name"] = line.name;
		named["timeout_ms"] = line.timeout.count();
		named["thread"] = uintptr_t(line.thread);
		named["started_ns"] = line.started_ns;
		named["ended_ns"] = line.ended_ns;
		named["ended"] = line.state != recorder::RUNNING;
		named["completed"] = line.state == recorder::COMPLETED;
		add_operands(named, line);
		lines.append(named);
	}
	if (with_frames)
		add_frames(lines, dump);
	for (const auto &group : dump.groups)
		described.append(
			py::dict(py::arg("name") = group.name,
				 py::arg("desc") = group.purpose,
				 py::arg("ranks") = group.global_ranks));
	return py::make_tuple(lines, described);
}

static py::dict stats_of(const Backend &backend)
{
	zcoll_stats stats = backend.stats();
	py::dict named;

	named["calls"] = stats.calls;
	for (int i = 0; const char *path = zcoll_path_name(zcoll_path(i)); i++)
		named[path] = stats.bytes[i];
	named["remote"] = stats.remote;
	return named;
}

static void define_scratch(py::module_ &module)
{
	using scratch::Policy;

	py::enum_<Policy>(module, "Policy")
		.value("COPY_ON_FORK", Policy::COPY_ON_FORK)
		.value("SCRATCH", Policy::SCRATCH)
		.value("ORDINARY", Policy::ORDINARY);
	module.def("set_policy", [](Policy policy) {
		return std::exchange(scratch::policy, policy);
	});
	module.def("scratch", [](const at::Tensor &model) {
		return scratch::empty(model.numel(), model.scalar_type());
	});
	module.def("is_ordinary", [](const at::Tensor &tensor) {
		return tensor.storage().allocator() == c10::GetCPUAllocator();
	});
	module.def("trim_scratch", scratch::trim);
}

} // namespace zcoll

PYBIND11_MODULE(_C, module)
{
	using namespace zcoll;

	init_process(py::module_::import("threading")
			     .attr("main_thread")()
			     .attr("ident")
			     .cast<unsigned long>());
	py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(
		module, "Backend")
		.def("stats", stats_of)
		.def("take_gloos_name", &Backend::take_gloos_name)
		.def_property_readonly("options", &Backend::getBackendOptions);
	module.def("create_id", create_id);
	module.def("join", join);
	module.def("recorded", recorded);
	define_scratch(module);
	module.def("empty", [](const at::Tensor &model) {
		return empty(model.sizes(), model.scalar_type(), OnFork::SHARE);
	});
	module.def("watch_for_ctrl_c",
		   [] { watch_for_ctrl_c(Group::release_futures); });
	module.def("close_all", Group::close_all,
		   py::call_guard<py::gil_scoped_release>());
}
