# SPDX-License-Identifier: MIT

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/zcoll
ZSHDIR ?= $(DATADIR)/zsh/site-functions
MODULEFILEDIR ?= $(DATADIR)/modulefiles
# dkms, udev and modprobe look here, whatever the prefix.
DKMSDIR ?= /usr/src
UDEVDIR ?= /usr/lib/udev/rules.d
MODPROBEDIR ?= /usr/lib/modprobe.d
RPATH ?= yes
# zcoll(1) is made from this program's help. A cross build needs a native one.
NATIVE_ZCOLL ?= $(O)/bin/zcoll
# Without it, the man pages are left out.
PANDOC ?= pandoc

INSTALL_GOALS := install uninstall install-dkms uninstall-dkms

# Folders travel in the environment, where their names need no quoting.
$(foreach name,DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR DOCDIR ZSHDIR \
	MODULEFILEDIR DKMSDIR UDEVDIR MODPROBEDIR RPATH NATIVE_ZCOLL PANDOC SONAME \
	MPI_FAMILIES, \
	$(eval $(INSTALL_GOALS): export $(name) := $$($(name))))

.PHONY: $(INSTALL_GOALS) deb rpm srpm
install: all
	@tools/packaging/install $@ $(O) $(if $(TOOL),$(LINK_TOOL))

uninstall install-dkms uninstall-dkms:
	@tools/packaging/install $@ $(O)

deb:
	@tools/packaging/build-deb $(O)/deb

rpm:
	@tools/packaging/build-rpm $(O)/rpm -ba $(RPMFLAGS)

srpm:
	@tools/packaging/build-rpm $(O)/rpm -bs $(RPMFLAGS)
