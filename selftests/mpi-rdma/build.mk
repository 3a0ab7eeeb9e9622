# SPDX-License-Identifier: MIT

# mpi_cc is in ../mpi/build.mk.
MPI_RDMA_HOSTS := $(if $(shell command -v mpicc.openmpi),openmpi) \
	$(if $(wildcard $(TOOLS_CACHE)/mpich5/ready),mpich5)

$(O)/selftests/mpi-rdma/calls-%: selftests/mpi-rdma/calls.c
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CPPFLAGS) $(ALL_CFLAGS) -o $@ $<)

TEST_DEPS += $(MPI_RDMA_HOSTS:%=$(O)/selftests/mpi-rdma/calls-%)
CLUSTER_TESTS_2x2_6.12 += selftests/mpi-rdma/guests.py
