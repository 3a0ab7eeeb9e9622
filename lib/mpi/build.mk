# SPDX-License-Identifier: MIT

# One body, built for each family of MPI. Neither needs an MPI to build.
MPI_FAMILIES := openmpi mpich
MPI_SRCS := $(wildcard lib/mpi/*.c lib/mpi/*/*.c) lib/base/parse.c
MPI_FLAGS_mpich := -DFAMILY_MPICH

define mpi_adapter
$(O)/obj/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CPPFLAGS) $$(ALL_CFLAGS) $(MPI_FLAGS_$(1)) -Ilib -fPIC -fno-plt \
		$$(PMIX_INCLUDE:%=-isystem %) -fvisibility=hidden -MMD -MP -c -o $$@ $$<

$(O)/lib/libzcoll-$(1).so: $(MPI_SRCS:%.c=$(O)/obj/$(1)/%.o) $(O)/lib/libzcoll.so
	$$(CC) $$(ALL_CFLAGS) $$(LDFLAGS) -shared -Wl,-soname,$$(@F) -Wl,-z,nodelete \
		-o $$@ $$(filter %.o,$$^) -L$(O)/lib -lzcoll -ldl -Wl,-rpath,'$$$$ORIGIN'

all: $(O)/lib/libzcoll-$(1).so
endef

$(foreach family,$(MPI_FAMILIES),$(eval $(call mpi_adapter,$(family))))
