# SPDX-License-Identifier: MIT

LAUNCH_MPI_RANKS := $(foreach mpi,openmpi mpich, \
	$(if $(shell command -v mpicc.$(mpi)),$(O)/selftests/launch/rank-$(mpi)))
LAUNCH_LINK = $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

$(O)/selftests/launch/rank: selftests/launch/rank.c $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(LAUNCH_LINK)

$(LAUNCH_MPI_RANKS): $(O)/selftests/launch/rank-%: selftests/launch/rank.c \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	mpicc.$* -DWITH_MPI $(LAUNCH_LINK)

TEST_DEPS += $(O)/selftests/launch/rank $(LAUNCH_MPI_RANKS)
HOST_TESTS += $(addprefix selftests/launch/,mpirun.py slurm.py by_hand.py)

$(O)/obj/selftests/launch/shrink.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) \
	-Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-prototypes

$(O)/selftests/launch/shrink: $(addprefix $(O)/obj/selftests/,launch/shrink.o \
			net/cluster.o lib/buffer.o lib/call.o lib/check.o \
			lib/host.o lib/job.o lib/reference.o lib/trial.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

HOST_TESTS += $(O)/selftests/launch/shrink
