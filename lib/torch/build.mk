# SPDX-License-Identifier: MIT

TORCH_CXX_SOURCES := $(wildcard lib/torch/src/*.?pp lib/torch/src/*/*.?pp)

# setup.py makes $(TORCH_OUT)/_C.so, with the flags of the torch that it found.
ifdef TORCH_OUT

# One translation unit: torch's headers cost more than all of our code.
# at::parallel_for is inline, and serial without -fopenmp. The link omits that flag,
# so that the OpenMP runtime is the one that torch has loaded.
TORCH_MAIN := lib/torch/src/module.cpp
TORCH_PARTS := $(filter-out $(TORCH_MAIN),$(filter %.cpp,$(TORCH_CXX_SOURCES)))

$(TORCH_OUT)/_C.o: $(TORCH_CXX_SOURCES)
	$(CXX) -std=c++20 -O1 -DNDEBUG -fopenmp -pthread -fPIC -fvisibility=hidden \
		$(filter-out -Wmissing-prototypes,$(WARNINGS)) -Iinclude \
		$(TORCH_CXXFLAGS) $(CPPFLAGS) $(CXXFLAGS) \
		$(TORCH_PARTS:%=-include %) -c -o $@ $(TORCH_MAIN)

# The library's symbols stay inside, so another libzcoll in the process is no harm.
$(TORCH_OUT)/_C.so: $(TORCH_OUT)/_C.o $(O)/lib/libzcoll.a
	$(CXX) -shared -pthread $(LDFLAGS) -Wl,--exclude-libs,ALL \
		-Wl,-z,nodelete -o $@ $^ $(TORCH_LDLIBS)

endif

# tools/setup makes an environment for each version. The package goes beside the
# other results, and so does not touch it.
TORCH_DEFAULT := 2.13
torch_python = $(TOOLS_CACHE)/torch$(1)/env/bin/python
TORCH_SOURCES := $(wildcard $(addprefix lib/torch/,*.py *.toml *.mk zcoll/*.*)) \
	$(TORCH_CXX_SOURCES)

$(O)/torch/%/installed: $(TORCH_SOURCES) $(O)/lib/libzcoll.a
	@test -e $(TOOLS_CACHE)/torch$*/ready || \
		{ echo "no PyTorch $*: 'make setup $(MAKECMDGOALS)' fetches it with micromamba"; exit 1; }
	rm -rf $(@D)
	ZCOLL_MAKE_ARGS='O=$(O) WARNINGS="$(WARNINGS)"' $(call torch_python,$*) -m pip \
		install -q --no-build-isolation --no-deps --no-index \
		--root-user-action ignore --target $(@D) ./lib/torch
	@touch $@

.PHONY: bench-torch
bench-torch: $(O)/torch/$(TORCH_DEFAULT)/installed $(O)/bin/zcoll
	@rm -f $(O)/torch/store
	@PYTHONPATH=$(<D) MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 \
		$(O)/bin/zcoll run -n 2 --bind -- $(call torch_python,$(TORCH_DEFAULT)) -B \
		lib/torch/bench/versus_gloo.py $(BENCH_ARGS) $(abspath $(O))/torch/store
