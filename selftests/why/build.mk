# SPDX-License-Identifier: MIT

$(O)/obj/selftests/why/forge.o: OBJ_FLAGS += -Ilib

$(O)/selftests/why/%: $(O)/obj/selftests/why/%.o $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

.SECONDARY: $(addprefix $(O)/obj/selftests/why/,actor.o forge.o)

TEST_DEPS += $(addprefix $(O)/selftests/why/,actor forge)
HOST_TESTS += $(addprefix selftests/why/,stuck.py across.py identity.py)

# selftests/mpi/build.mk finds the MPIs.
$(O)/selftests/why/job-%: selftests/why/mpi_job.c
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CPPFLAGS) $(ALL_CFLAGS) -o $@ $<)

TEST_DEPS += $(addprefix $(O)/selftests/why/job-,$(MPI_DEBIAN) $(MPI_NEWER))
HOST_TESTS += selftests/why/under_mpi.py
