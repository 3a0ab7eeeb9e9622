# SPDX-License-Identifier: MIT

TORCH_CXX_SOURCES := $(wildcard lib/torch/src/*.?pp lib/torch/src/*/*.?pp)

CORE_SOURCES := $(wildcard lib/torch/core/*.[ch])

# setup.py makes these in $(TORCH_OUT), with the flags of its Python and its torch.
ifdef TORCH_OUT

# The package's one copy of the library, for both extensions. Its name and symbol
# version are its own, so another libzcoll in the process is no harm.
PYTHON_LIB := $(TORCH_OUT)/libzcoll-python.so
LINK_EXTENSION = -shared -pthread $(LDFLAGS) -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' -o $@

$(PYTHON_LIB): $(LIB_OBJS) lib/torch/libzcoll-python.map
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete \
		-Wl,--version-script,lib/torch/libzcoll-python.map \
		-Wl,-Bsymbolic-functions -o $@ $(LIB_OBJS)

$(TORCH_OUT)/core/%.o: lib/torch/core/%.c $(CORE_SOURCES)
	@mkdir -p $(@D)
	$(CC) -Iinclude $(CORE_CPPFLAGS) $(CPPFLAGS) $(ALL_CFLAGS) -Wno-unused-parameter \
		-fPIC -fno-plt -fvisibility=hidden -c -o $@ $<

$(TORCH_OUT)/_core.so: $(patsubst lib/torch/%.c,$(TORCH_OUT)/%.o,$(filter %.c,$(CORE_SOURCES))) \
		$(PYTHON_LIB)
	$(CC) $(LINK_EXTENSION) $^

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

$(TORCH_OUT)/_C.so: $(TORCH_OUT)/_C.o $(PYTHON_LIB)
	$(CXX) $(LINK_EXTENSION) -Wl,--exclude-libs,ALL $^ $(TORCH_LDLIBS)

endif

# tools/setup makes an environment for each version. The package goes beside the
# other results, and so does not touch it.
TORCH_DEFAULT := 2.13
torch_python = $(TOOLS_CACHE)/torch$(1)/env/bin/python
TORCH_SOURCES := $(wildcard $(addprefix lib/torch/,*.py *.toml *.mk *.map zcoll/*.*)) \
	$(CORE_SOURCES)

$(O)/torch/%/installed: $(TORCH_SOURCES) $(TORCH_CXX_SOURCES) $(O)/lib/libzcoll.a
	@test -e $(TOOLS_CACHE)/torch$*/ready || \
		{ echo "no PyTorch $*: 'make setup $(MAKECMDGOALS)' fetches it with micromamba"; exit 1; }
	rm -rf $(@D)
	ZCOLL_MAKE_ARGS='O=$(O) WARNINGS="$(WARNINGS)"' $(call torch_python,$*) -m pip \
		install -q --no-build-isolation --no-deps --no-index \
		--root-user-action ignore --target $(@D) ./lib/torch
	@touch $@

# The sdist, and from that alone a wheel for PYTHON, with the backend if it has torch.
# tools/setup has a Python for this, since Debian 12's setuptools is too old.
PYTHON ?= $(firstword $(wildcard $(TOOLS_CACHE)/python3.14/env/bin/python) python3)

.PHONY: python-sdist python-dist conda
python-sdist:
	rm -rf $(O)/dist
	cd lib/torch && $(PYTHON) -B -c 'import sys, setuptools.build_meta as backend; \
		backend.build_sdist(sys.argv[1])' $(abspath $(O))/dist >/dev/null

python-dist: python-sdist
	$(PYTHON) -m pip wheel -q --no-build-isolation --no-deps --no-index --no-cache-dir \
		-w $(O)/dist $(O)/dist/zcoll-*.tar.gz
	@ls $(O)/dist/*

# With the backend if CONDA_TORCH is a version of PyTorch.
conda: python-sdist
	PATH="$(TOOLS_CACHE)/rattler-build/env/bin:$$PATH" ZCOLL_PYTORCH=$(CONDA_TORCH) \
		ZCOLL_SDIST=$$(echo $(abspath $(O))/dist/zcoll-*.tar.gz) rattler-build build \
		--recipe lib/torch/conda --channel conda-forge --output-dir $(O)/conda

.PHONY: bench-python
bench-python: $(O)/torch/$(TORCH_DEFAULT)/installed $(O)/bin/zcoll
	@PYTHONPATH=$(<D) $(O)/bin/zcoll run -n 2 --bind -- \
		$(call torch_python,$(TORCH_DEFAULT)) -B lib/torch/bench/buffers.py

.PHONY: bench-torch
bench-torch: $(O)/torch/$(TORCH_DEFAULT)/installed $(O)/bin/zcoll
	@rm -f $(O)/torch/store
	@PYTHONPATH=$(<D) MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 \
		$(O)/bin/zcoll run -n 2 --bind -- $(call torch_python,$(TORCH_DEFAULT)) -B \
		lib/torch/bench/versus_gloo.py $(BENCH_ARGS) $(abspath $(O))/torch/store
