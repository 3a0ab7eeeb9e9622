# SPDX-License-Identifier: MIT

# Each build of versus.c has a compiler here, and entries in peers.py. MPIs that are
# not installed are left out. BENCH_ARGS goes to compare.py: try --help.
MPICC_openmpi := mpicc.openmpi
MPICC_mpich := mpicc.mpich
MPICC_openmpi5 := $(TOOLS_CACHE)/openmpi5/env/bin/mpicc
MPICC_mpich5 := $(TOOLS_CACHE)/mpich5/env/bin/mpicc
BENCH_MPIS := $(foreach mpi,openmpi mpich openmpi5 mpich5, \
	$(if $(shell command -v $(MPICC_$(mpi))),$(mpi)))
BENCH_PROGRAMS := $(BENCH_MPIS:%=$(O)/bench/versus-%)
VERSUS_SRCS := $(addprefix tools/bench/versus/,versus.c workload.c baseline.c)

# Shared by all benchmark programs, and free of MPI.
BENCH_OBJS := $(addprefix $(O)/obj/tools/bench/common/,timing.o pattern.o)

# These loops are timed along with the call: they must be vectorised.
$(O)/obj/tools/bench/common/pattern.o: OBJ_FLAGS += -O3 -funroll-loops
$(O)/obj/tools/bench/self/halves.o: OBJ_FLAGS += -O3

# -O3 is for the bare loops.
$(BENCH_PROGRAMS): $(O)/bench/versus-%: $(VERSUS_SRCS) $(wildcard tools/bench/*/*.h) \
		include/zcoll/zcoll.h $(BENCH_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	OMPI_CC='$(CC)' MPICH_CC='$(CC)' $(MPICC_$*) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -O3 \
		$(LDFLAGS) -rdynamic -o $@ $(VERSUS_SRCS) $(BENCH_OBJS) \
		-L$(O)/lib -lzcoll -ldl -Wl,-rpath,'$$ORIGIN/../lib' \
		$(if $(filter %5,$*),-Xlinker -rpath=$(TOOLS_CACHE)/$*/env/lib)

# zcoll against itself, with no MPI.
BENCH_SELF := $(addprefix $(O)/bench/,coalesced halves idle overlap overhead)
RUN_BENCH_SELF = for program in $(BENCH_SELF); do \
	$(O)/bin/zcoll run -n 2 --bind -- $$program $(BENCH_SECONDS) || exit; done

$(BENCH_SELF): $(O)/bench/%: $(O)/obj/tools/bench/self/%.o \
		$(O)/obj/tools/bench/common/harness.o $(BENCH_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
		-L$(O)/lib -lzcoll -ldl -Wl,-rpath,'$$ORIGIN/../lib'

# overhead loads two more copies of the library: as it is, and with tracing compiled
# out of the folders that a collective on one node goes through.
BARE_OBJS := $(filter $(addprefix $(O)/obj/lib/,api/% async/% coll/% comm/% core/%),$(LIB_OBJS))

$(eval $(call variant,bare,$$(COMPILE) $$(LIB_CPPFLAGS) -fPIC -fvisibility=hidden \
	-DZCOLL_TRACING=0))

$(O)/bench/libzcoll-whole.so: $(LIB_OBJS)
$(O)/bench/libzcoll-bare.so: $(foreach obj,$(LIB_OBJS), \
	$(if $(filter $(obj),$(BARE_OBJS)),$(obj:$(O)/obj/%=$(O)/obj/bare/%),$(obj)))
$(O)/bench/libzcoll-whole.so $(O)/bench/libzcoll-bare.so: lib/libzcoll.map
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic \
		-Wl,--version-script,lib/libzcoll.map -o $@ $(filter %.o,$^)

$(O)/bench/overhead: $(O)/bench/libzcoll-whole.so $(O)/bench/libzcoll-bare.so

COMPARE = python3 -B tools/bench/compare.py --build $(O) $(RANKS:%=--ranks %) $(BENCH_ARGS)

.PHONY: bench bench-crowded bench-self bench-tcp
bench: all $(BENCH_PROGRAMS) $(BENCH_SELF)
ifdef BENCH_ARGS
	@$(COMPARE) $(if $(HOSTS),--hosts '$(HOSTS)')
else ifneq ($(RANKS)$(HOSTS)$(SLURM_JOB_NODELIST),)
	@$(COMPARE) $(if $(HOSTS),--hosts '$(HOSTS)') --plot $(O)/bench/speed.svg
else
	@$(COMPARE) --plot $(O)/bench/speed.svg
	@$(COMPARE) --crowded
	@$(RUN_BENCH_SELF)
	@$(COMPARE) --tcp
endif

bench-self: $(BENCH_SELF) $(O)/bin/zcoll
	@$(RUN_BENCH_SELF)

bench-crowded bench-tcp: bench-%: all $(BENCH_PROGRAMS)
	@$(COMPARE) --$*
