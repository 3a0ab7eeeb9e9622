# SPDX-License-Identifier: MIT

FORMS_OUT := $(O)/selftests/forms
FORMS_OBJ := $(O)/obj/selftests/forms

$(FORMS_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(FORMS_OBJ)/properties-pin.o: selftests/forms/properties.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DON_MODULE $(ALL_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

$(addprefix $(FORMS_OUT)/,errors properties properties-pin): \
		$(FORMS_OUT)/%: $(FORMS_OBJ)/%.o \
		$(addprefix $(FORMS_OBJ)/,even.o scene.o uneven.o) \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o call.o check.o \
			host.o job.o reference.o trial.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

$(FORMS_OUT)/allgather_into: $(FORMS_OBJ)/allgather_into.o \
		$(O)/obj/selftests/message/letter.o \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o check.o job.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

HOST_TESTS += $(FORMS_OUT)/allgather_into $(FORMS_OUT)/errors $(FORMS_OUT)/properties
GUEST_TESTS_6.12 += $(FORMS_OUT)/properties-pin
