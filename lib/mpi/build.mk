# SPDX-License-Identifier: MIT

# One body, built for each family of MPI. None needs an MPI to build.
MPI_FAMILIES := openmpi mpich mpi-abi
MPI_SRCS := $(wildcard lib/mpi/*.c lib/mpi/*/*.c) lib/base/parse.c
MPI_FLAGS_mpich := -DFAMILY_MPICH
MPI_FLAGS_mpi-abi := -DFAMILY_STANDARD

define mpi_adapter
$(call variant,$(1),$$(COMPILE) $(MPI_FLAGS_$(1)) $$(LIB_CPPFLAGS) -fPIC -fno-plt \
	-fvisibility=hidden)

$(O)/lib/libzcoll-$(1).so: $(call objects,$(MPI_SRCS),$(1)) $(O)/lib/libzcoll.so
	$$(CC) $$(ALL_CFLAGS) $$(LDFLAGS) -shared -Wl,-soname,$$(@F) -Wl,-z,nodelete \
		-o $$@ $$(filter %.o,$$^) -L$(O)/lib -lzcoll -ldl -Wl,-rpath,'$$$$ORIGIN'

all: $(O)/lib/libzcoll-$(1).so
endef

$(foreach family,$(MPI_FAMILIES),$(eval $(call mpi_adapter,$(family))))
