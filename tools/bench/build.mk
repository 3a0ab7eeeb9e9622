# SPDX-License-Identifier: MIT

# A peer NAME is a compiler, mpicc.NAME, and an entry in peers.py. Peers that are
# not installed are left out. BENCH_ARGS goes to compare.py: try --help.
BENCH_PEERS ?= $(foreach peer,openmpi mpich, \
	$(if $(shell command -v mpicc.$(peer)),$(peer)))
BENCH_PROGRAMS := $(BENCH_PEERS:%=$(O)/bench/versus-%)

# Shared by all benchmark programs, and free of MPI.
BENCH_OBJS := $(O)/obj/tools/bench/pair.o $(O)/obj/tools/bench/ramp.o

# These loops are timed along with the call: they must be vectorised.
$(O)/obj/tools/bench/ramp.o: OBJ_FLAGS += -O3 -funroll-loops

$(BENCH_PROGRAMS): $(O)/bench/versus-%: tools/bench/versus.c $(wildcard tools/bench/*.h) \
		include/zcoll/zcoll.h $(BENCH_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	mpicc.$* $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(BENCH_OBJS) \
		-L$(O)/lib -lzcoll -Wl,-rpath,'$$ORIGIN/../lib'

# zcoll against itself, with no MPI.
BENCH_SELF := $(addprefix $(O)/bench/,coalesced overlap overhead)
RUN_BENCH_SELF = for program in $(BENCH_SELF); do \
	$(O)/bin/zcoll run -n 2 --bind -- $$program $(BENCH_SECONDS) || exit; done

$(BENCH_SELF): $(O)/bench/%: $(O)/obj/tools/bench/%.o $(O)/obj/tools/bench/rig.o \
		$(BENCH_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
		-L$(O)/lib -lzcoll -ldl -Wl,-rpath,'$$ORIGIN/../lib'

# overhead loads two more copies of the library: as it is, and with tracing compiled
# out of the folders that a collective on one node goes through.
BARE_OBJS := $(filter $(addprefix $(O)/obj/lib/,api/% comm/% node/%),$(LIB_OBJS))

$(O)/obj/bare/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Ilib -fPIC -fvisibility=hidden \
		-DZCOLL_TRACING=0 -MMD -MP -c -o $@ $<

$(O)/bench/libzcoll-whole.so: $(LIB_OBJS)
$(O)/bench/libzcoll-bare.so: $(foreach obj,$(LIB_OBJS), \
	$(if $(filter $(obj),$(BARE_OBJS)),$(obj:$(O)/obj/%=$(O)/obj/bare/%),$(obj)))
$(O)/bench/libzcoll-whole.so $(O)/bench/libzcoll-bare.so: lib/libzcoll.map
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic \
		-Wl,--version-script,lib/libzcoll.map -o $@ $(filter %.o,$^)

$(O)/bench/overhead: $(O)/bench/libzcoll-whole.so $(O)/bench/libzcoll-bare.so

RUN_BENCH_TCP = python3 -B tools/bench/compare.py --build $(O) --tcp $(BENCH_ARGS) openmpi

.PHONY: bench bench-self bench-tcp
bench: $(BENCH_PROGRAMS) $(BENCH_SELF) $(O)/bin/zcoll
	@python3 -B tools/bench/compare.py --build $(O) $(BENCH_ARGS) $(BENCH_PEERS)
	@$(if $(BENCH_ARGS),,$(RUN_BENCH_SELF))
	@$(if $(BENCH_ARGS),,$(if $(filter openmpi,$(BENCH_PEERS)),echo; $(RUN_BENCH_TCP)))

bench-self: $(BENCH_SELF) $(O)/bin/zcoll
	@$(RUN_BENCH_SELF)

bench-tcp: $(O)/bench/versus-openmpi
	@$(RUN_BENCH_TCP)
