# SPDX-License-Identifier: MIT

# The programs are built once for each MPI that is installed; hosts.py lists the same.
MPI_TEST_DIR := $(O)/selftests/mpi
MPI_DEBIAN := $(foreach mpi,openmpi mpich,$(if $(shell command -v mpicc.$(mpi)),$(mpi)))
MPI_NEWER := $(foreach mpi,openmpi5 mpich5, \
	$(if $(wildcard $(TOOLS_CACHE)/$(mpi)/ready),$(mpi)))
# "abi" is MPICH 5 by the standard ABI. Intel MPI comes without headers, and gets MPICH 5's.
MPI_OTHERS := $(if $(filter mpich5,$(MPI_NEWER)),abi $(foreach mpi,intelmpi mvapich, \
	$(if $(wildcard $(TOOLS_CACHE)/$(mpi)/ready),$(mpi))))
MPI_CASES := $(addprefix selftests/mpi/,main.c abi.c devices.c habits.c life.c manners.c \
	movement.c reductions.c requests.c sweep.c sweep_copies.c sweep_reductions.c worlds.c)

# conda-forge's wrappers would call its own compilers.
mpi_env = $(TOOLS_CACHE)/$(1)/env
mpi_paths = -I$(mpi_env)/include -L$(mpi_env)/lib -Wl,-rpath,$(mpi_env)/lib
mpi_cc = $(if $(filter $(1),$(MPI_NEWER) mvapich),$(CC) $(2) $(mpi_paths) -lmpi,mpicc.$(1) $(2))
mpi_fc = $(if $(filter $(1),$(MPI_NEWER)),gfortran $(2) $(mpi_paths) \
	$(MPI_FORTRAN_LIBS_$(1)) -lmpi,mpif90.$(1) $(2))
MPI_FORTRAN_LIBS_openmpi5 := -lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh
MPI_FORTRAN_LIBS_mpich5 := -lmpifort
mpi_modules = $(if $(filter $(1),$(MPI_NEWER)),$(shell echo 'use mpi_f08; end' | gfortran \
	-fsyntax-only -ffree-form -I$(mpi_env)/include -xf95 - 2>/dev/null && echo yes),yes)

# sweep.c stands in for a call of the host's, and for one of the C library's.
MPI_CASES_FLAGS = $(ALL_CPPFLAGS) -Ilib $(ALL_CFLAGS) -O1 -rdynamic -o $@ $(MPI_CASES)
MPI_CASES_DEPS := $(MPI_CASES) $(wildcard selftests/mpi/*.h) lib/mpi/abi.h

$(MPI_TEST_DIR)/cases-%: $(MPI_CASES_DEPS)
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(MPI_CASES_FLAGS)) -ldl

$(MPI_TEST_DIR)/cases-abi: $(MPI_CASES_DEPS)
	@mkdir -p $(@D)
	$(CC) -DMPI_ABI $(MPI_CASES_FLAGS) $(call mpi_paths,mpich5) -lmpi_abi -ldl

$(MPI_TEST_DIR)/cases-intelmpi: $(MPI_CASES_DEPS)
	@mkdir -p $(@D)
	$(CC) $(MPI_CASES_FLAGS) -I$(call mpi_env,mpich5)/include \
		$(call mpi_paths,intelmpi) -lmpi -ldl

$(MPI_TEST_DIR)/fortran-%: selftests/mpi/fortran.F90 selftests/mpi/calls.inc
	@mkdir -p $(@D)
	$(call mpi_fc,$*,-w -fallow-argument-mismatch -fcray-pointer \
		$(if $(call mpi_modules,$*),-DWITH_MODULES) \
		$(if $(filter openmpi,$*),-DWITHOUT_PERSISTENT) -o $@ $<)

$(MPI_TEST_DIR)/tool-%.so: selftests/mpi/mocks/tool.c
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CFLAGS) -shared -fPIC -o $@ $<)

$(MPI_TEST_DIR)/device_aware-%.so: selftests/mpi/mocks/device_aware.c selftests/mpi/mocks/device.h
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CPPFLAGS) $(ALL_CFLAGS) -shared -fPIC -o $@ $<)

MPI_MOCKS := $(addprefix $(MPI_TEST_DIR)/,false_rdma.so false_sums.so device_driver.so)
$(MPI_MOCKS): $(MPI_TEST_DIR)/%.so: selftests/mpi/mocks/%.c include/zcoll/zcoll.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -shared -fPIC -o $@ $<

MPI_TEST_PROGRAMS := $(foreach mpi,$(MPI_DEBIAN) $(MPI_NEWER),$(MPI_TEST_DIR)/cases-$(mpi) \
	$(if $(shell command -v gfortran),$(MPI_TEST_DIR)/fortran-$(mpi))) \
	$(MPI_DEBIAN:%=$(MPI_TEST_DIR)/tool-%.so) $(MPI_DEBIAN:%=$(MPI_TEST_DIR)/device_aware-%.so) \
	$(MPI_OTHERS:%=$(MPI_TEST_DIR)/cases-%) $(MPI_MOCKS)
TEST_DEPS += $(MPI_TEST_PROGRAMS)

# Other folders' MPI programs.
$(MPI_TEST_DIR)/rdma/calls-%: selftests/mpi/rdma/calls.c
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CPPFLAGS) $(ALL_CFLAGS) -o $@ $<)

$(T)/tools/zcoll/why/job-%: selftests/tools/zcoll/why/mpi_job.c
	@mkdir -p $(@D)
	$(call mpi_cc,$*,$(ALL_CPPFLAGS) $(ALL_CFLAGS) -o $@ $<)

$(T)/boot/launcher/rank-%: selftests/boot/launcher/rank.c $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(call mpi_cc,$*,-DWITH_MPI $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $<) \
		$(TEST_LINK_ZCOLL)

TEST_DEPS += $(addprefix $(MPI_TEST_DIR)/rdma/calls-, \
		$(filter openmpi mpich5,$(MPI_DEBIAN) $(MPI_NEWER))) \
	$(addprefix $(T)/tools/zcoll/why/job-,$(MPI_DEBIAN) $(MPI_NEWER)) \
	$(addprefix $(T)/boot/launcher/rank-,$(MPI_DEBIAN) $(filter openmpi5,$(MPI_NEWER)))
