// SPDX-License-Identifier: MIT
/* The module zcoll._C, which holds all code that calls Python. */
#include <torch/csrc/utils/pybind.h>

#include "backend.hpp"
#include "memory.hpp"
#include "runtime/interrupt.hpp"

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

static c10::intrusive_ptr<Backend> join(std::string id, std::string name,
					std::string paths, int rank, int size,
					int channels, int64_t timeout_ms)
{
	py::gil_scoped_release no_gil;

	return c10::make_intrusive<Backend>(
		InitArgs{ std::move(id), std::move(name), std::move(paths),
			  rank, size, channels, milliseconds(timeout_ms) });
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
	module.def("empty", [](const at::Tensor &model) {
		return empty(model.sizes(), model.scalar_type(), OnFork::SHARE);
	});
	module.def("watch_for_ctrl_c",
		   [] { watch_for_ctrl_c(Group::release_futures); });
	module.def("close_all", Group::close_all,
		   py::call_guard<py::gil_scoped_release>());
}
