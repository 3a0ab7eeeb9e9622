# SPDX-License-Identifier: MIT

# Where pmix.h is, if not on the compiler's own path. It is optional.
PMIX_INCLUDE ?= $(wildcard /usr/lib/$(shell $(CC) -print-multiarch)/pmix2/include)

$(O)/obj/lib/boot/launcher/pmix.o: OBJ_FLAGS += $(PMIX_INCLUDE:%=-isystem %)
