# SPDX-License-Identifier: MIT

NETTESTS := $(addprefix $(O)/selftests/net/,collectives api failure outage rails signals start suspend)

$(O)/obj/selftests/net/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(NETTESTS): $(O)/selftests/net/%: $(O)/obj/selftests/net/%.o \
		$(addprefix $(O)/obj/selftests/,net/cluster.o net/medley.o comm/sum.o \
			forms/even.o forms/scene.o forms/uneven.o lib/buffer.o \
			lib/call.o lib/check.o lib/host.o lib/job.o \
			lib/reference.o lib/trial.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

$(O)/obj/selftests/net/offers.o: OBJ_FLAGS += -Ilib

$(O)/selftests/net/offers: $(O)/obj/selftests/net/offers.o $(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^

HOST_TESTS += $(NETTESTS) $(O)/selftests/net/offers
