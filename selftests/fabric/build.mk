# SPDX-License-Identifier: MIT

FABRIC := $(O)/selftests/fabric
FABRIC_TESTS := $(addprefix $(FABRIC)/,properties copies choice withdrawal verbs loss)

$(O)/obj/selftests/fabric/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) \
	-Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-prototypes

$(FABRIC_TESTS): $(FABRIC)/%: $(O)/obj/selftests/fabric/%.o \
		$(addprefix $(O)/obj/selftests/,fabric/site.o net/medley.o \
			comm/sum.o forms/even.o forms/scene.o forms/uneven.o \
			guest/guest.o lib/buffer.o lib/call.o lib/check.o \
			lib/host.o lib/job.o lib/reference.o lib/trial.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

FABRIC_INSIDERS := protocol secret

$(FABRIC_INSIDERS:%=$(O)/obj/selftests/fabric/%.o): OBJ_FLAGS += -Ilib

$(FABRIC_INSIDERS:%=$(FABRIC)/%): $(FABRIC)/%: $(O)/obj/selftests/fabric/%.o \
		$(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^

HOST_TESTS += $(FABRIC)/protocol

# loss kills a node, so it comes last.
CLUSTER_TESTS_2x2_6.12 += $(addprefix $(FABRIC)/,properties copies choice withdrawal \
	verbs secret)
CLUSTER_TESTS_3_6.12 += $(FABRIC)/properties $(FABRIC)/loss
SOAK_CLUSTER_TESTS_3 += $(FABRIC)/loss
