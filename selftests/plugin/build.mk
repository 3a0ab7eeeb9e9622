# SPDX-License-Identifier: MIT

PLUGIN_OUT := $(O)/selftests/plugin
PLUGIN_OBJ := $(O)/obj/selftests/plugin
PLUGIN_TESTS := $(addprefix $(PLUGIN_OUT)/,loading events engine fabric)
CHECKERS := $(addprefix $(PLUGIN_OUT)/libnccl-profiler,.so -five.so -six.so)

$(PLUGIN_OBJ)/%.o: OBJ_FLAGS += -Ilib $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(CHECKERS): selftests/plugin/checker.c selftests/plugin/checker.h lib/trace/nccl.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -Ilib -fPIC -shared \
		-DVERSION=$(if $(findstring six,$(@F)),6,5) -o $@ $<

$(PLUGIN_OUT)/events: $(O)/obj/selftests/net/cluster.o
$(PLUGIN_OUT)/engine: $(addprefix $(O)/obj/selftests/,engine/exchange.o \
	guest/guest.o lib/call.o lib/trial.o)
$(PLUGIN_OUT)/fabric: $(addprefix $(O)/obj/selftests/,fabric/site.o comm/sum.o \
	guest/guest.o)

# The library's dlopen() searches the program's RPATH, but not its RUNPATH.
$(PLUGIN_TESTS): $(PLUGIN_OUT)/%: $(PLUGIN_OBJ)/%.o $(PLUGIN_OBJ)/audit.o \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o check.o host.o job.o \
			reference.o) \
		$(O)/lib/libzcoll.so $(CHECKERS)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN' -lm

HOST_TESTS += $(PLUGIN_OUT)/loading $(PLUGIN_OUT)/events
GUEST_TESTS_6.12 += $(PLUGIN_OUT)/engine
CLUSTER_TESTS_2x2_6.12 += $(PLUGIN_OUT)/fabric
