# SPDX-License-Identifier: MIT

SONAME := libzcoll.so.0
# lib/reduce picks its own sources for the CPU. The adapters are libraries of their own.
LIB_SRCS := $(sort $(filter-out lib/mpi/% lib/reduce/% lib/torch/%,$(shell find lib -name '*.c')))
ifneq ($(filter OFI,$(OPTIONS_OFF)),)
LIB_SRCS := $(filter-out lib/transport/ofi/%,$(LIB_SRCS)) lib/transport/ofi/absent.c
endif
include lib/reduce/build.mk
LIB_OBJS := $(LIB_SRCS:%.c=$(O)/obj/%.o)

# SLES 15 has gcc 7, which lacks the hint to unroll and the attribute no_sanitize.
GCC_7 := $(filter 7 7.%,$(shell $(CC) -dumpversion 2>/dev/null))
ALL_CFLAGS += $(if $(GCC_7),-Wno-unknown-pragmas -Wno-attributes)

LIB_CPPFLAGS := -Ilib $(OPTION_INCLUDES)
$(LIB_OBJS): OBJ_FLAGS += $(LIB_CPPFLAGS) -fPIC -fvisibility=hidden

# This keeps the library from being marked as fit for shadow stacks.
$(O)/obj/lib/async/stack_switch.o: OBJ_FLAGS += $(if $(GCC_7),,-fcf-protection=none) -fno-lto

# See lib/base/malloc.h. A sanitizer must see every allocation.
LIB_WRAPPED := malloc calloc aligned_alloc realloc reallocarray strdup free
LIB_WRAP := $(if $(SANITIZE),,$(LIB_WRAPPED:%=-Xlinker --wrap=%))

# nodelete: the fork handlers and the arena must outlive a dlclose().
$(O)/lib/$(SONAME): $(LIB_OBJS) lib/libzcoll.map
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) \
		-Wl,--version-script,lib/libzcoll.map -Wl,-z,nodelete \
		$(LIB_WRAP) -o $@ $(LIB_OBJS) -ldl

$(O)/lib/libzcoll.so: $(O)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(O)/lib/libzcoll.a: $(LIB_OBJS)
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $^

all: $(O)/lib/libzcoll.so $(O)/lib/libzcoll.a
