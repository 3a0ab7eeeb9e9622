# SPDX-License-Identifier: MIT

# Each build of the MPI programs has a compiler here, and entries in peers.py. MPIs
# that are not installed are left out. BENCH_ARGS goes to compare.py: try --help.
MPICC_openmpi := mpicc.openmpi
MPICC_mpich := mpicc.mpich
$(foreach mpi,openmpi5 mpich5 mvapich,$(eval MPICC_$(mpi) := $(TOOLS_CACHE)/$(mpi)/env/bin/mpicc))
# Intel's run-time package has no headers, but it has the ABI of MPICH 4.
INTEL_LIBMPI := $(wildcard $(TOOLS_CACHE)/intelmpi/env/lib/libmpi.so.12)
MPICC_intelmpi = $(if $(INTEL_LIBMPI),$(CC) $(shell pkgconf --cflags mpich))
MPILIBS_intelmpi := $(INTEL_LIBMPI)

# $(call mpi_programs,MPIS): the programs of those that are installed
mpi_programs = $(foreach mpi,$(1),$(if $(shell command -v $(firstword $(MPICC_$(mpi)) '')), \
	$(O)/bench/versus-$(mpi) $(O)/bench/apps-$(mpi)))
# The tests use only the first of these.
BENCH_PROGRAMS := $(call mpi_programs,openmpi mpich openmpi5 mpich5)
ALL_BENCH_PROGRAMS := $(BENCH_PROGRAMS) $(call mpi_programs,intelmpi mvapich)

# Shared by all benchmark programs, and free of MPI.
BENCH_OBJS := $(addprefix $(O)/obj/tools/bench/common/,timing.o pattern.o)

# These loops are timed along with the call: they must be vectorised.
$(O)/obj/tools/bench/common/pattern.o: OBJ_FLAGS += -O3 -funroll-loops
$(O)/obj/tools/bench/self/halves.o: OBJ_FLAGS += -O3

$(filter $(O)/bench/versus-%,$(ALL_BENCH_PROGRAMS)): $(wildcard tools/bench/versus/*.c)
$(filter $(O)/bench/apps-%,$(ALL_BENCH_PROGRAMS)): $(wildcard tools/bench/apps/*.c) \
	tools/bench/versus/job.c

# -O3 is for the bare loops and the programs' arithmetic.
$(ALL_BENCH_PROGRAMS): MPI = $(lastword $(subst -, ,$(@F)))
$(ALL_BENCH_PROGRAMS): $(wildcard tools/bench/*/*.h) include/zcoll/zcoll.h $(BENCH_OBJS) \
		| $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	OMPI_CC='$(CC)' MPICH_CC='$(CC)' $(MPICC_$(MPI)) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -O3 \
		$(LDFLAGS) -rdynamic -o $@ $(filter %.c %.o,$^) $(MPILIBS_$(MPI)) \
		-L$(O)/lib -lzcoll -ldl -lm -Wl,-rpath,'$$ORIGIN/../lib' \
		$(foreach dir,$(wildcard $(TOOLS_CACHE)/$(MPI)/env/lib),-Xlinker -rpath=$(dir))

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

COMPARE = python3 -B tools/bench/compare.py --build $(O) $(RANKS:%=--ranks %) \
	$(if $(HOSTS),--hosts '$(HOSTS)') $(BENCH_ARGS)
KEEP_RESULTS := --save $(O)/bench/results.json --plot $(O)/bench/speed.svg

.PHONY: bench bench-apps bench-codes bench-crowded bench-ofi bench-self bench-tcp
bench: all $(ALL_BENCH_PROGRAMS)
ifdef BENCH_ARGS
	@$(COMPARE)
else ifneq ($(RANKS)$(HOSTS)$(SLURM_JOB_NODELIST),)
	@$(COMPARE) $(KEEP_RESULTS)
else
	@$(RUN_BENCH_SELF)
	@$(COMPARE) --calls --crowded --tcp --apps $(KEEP_RESULTS)
bench: $(BENCH_SELF)
endif

bench-codes: all
	@python3 -B tools/bench/time_codes.py --build $(O) $(RANKS:%=--ranks %)

bench-self: $(BENCH_SELF) $(O)/bin/zcoll
	@$(RUN_BENCH_SELF)

bench-apps bench-crowded bench-ofi bench-tcp: bench-%: all $(ALL_BENCH_PROGRAMS)
	@$(COMPARE) --$*
