# SPDX-License-Identifier: GPL-2.0-only
#
# Builds zcoll.ko, and then rdma/zcoll_rdma.ko. Each has a run of Kbuild, so that
# only the second sees an OFED tree, and the first survives its failure.
#
#   KDIR=FOLDER       the kernel's build tree
#   NO_RDMA=1         build zcoll.ko alone, which then never loads the other
#   NEED_RDMA=1       fail if the kernel has RDMA and zcoll_rdma.ko does not build
#   OFED_DIR, OFED_KERNEL, OFED_ROOT   see ./find-ofed

KDIR ?= /lib/modules/$(shell uname -r)/build

# Empty for the kernel's own RDMA, and "refused" if OFED_DIR is of no use.
ifeq ($(NO_RDMA)$(filter clean modules_install,$(MAKECMDGOALS)),)
ofed := $(shell OFED_DIR='$(OFED_DIR)' OFED_KERNEL='$(OFED_KERNEL)' \
	OFED_ROOT='$(OFED_ROOT)' sh find-ofed '$(KDIR)' || echo refused)
has-rdma := $(ofed)$(shell grep -s 'CONFIG_INFINIBAND_ADDR_TRANS 1' \
	'$(KDIR)/include/generated/autoconf.h')
endif

kbuild = $(MAKE) -C $(KDIR) M=$(CURDIR)$(1)

.PHONY: modules dkms modules_install clean

# For a symbol in several files, modpost takes the version from the last.
symvers := $(CURDIR)/Module.symvers $(ofed:%=%/Module.symvers)

modules:
	+$(call kbuild) $(if $(has-rdma),,NO_RDMA=1) modules
	@rm -f rdma/zcoll_rdma.ko
ifneq ($(has-rdma),)
	+@test '$(ofed)' != refused && $(call kbuild,/rdma) OFED_TREE=$(ofed) \
		KBUILD_EXTRA_SYMBOLS='$(symvers)' modules || { \
		echo "zcoll_rdma.ko was not built: zcoll.ko works, but without path rdma" >&2; \
		test -z '$(NEED_RDMA)'; }
endif

# See nordma/refuse.c.
dkms: modules
	+test -e rdma/zcoll_rdma.ko || \
		{ $(call kbuild,/nordma) modules && cp nordma/zcoll_rdma.ko rdma/; }

modules_install:
	+$(call kbuild) $@
	+test ! -e rdma/zcoll_rdma.ko || $(call kbuild,/rdma) $@

clean:
	+$(call kbuild,/rdma) $@
	+$(call kbuild,/nordma) $@
	+$(call kbuild) $@
