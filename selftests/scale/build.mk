# SPDX-License-Identifier: MIT

# "make scale". It takes only those parts of the harness that need no kselftest.
SCALE_JOB := $(T)/scale/job
TEST_DEPS += $(SCALE_JOB)

$(SCALE_JOB): $(call test_objects,$(call in,scale,job calls meter) \
		$(call in,harness,buffer check host job net/cluster coll/reference)) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(TEST_LINK) $(TEST_LINK_ZCOLL)

.PHONY: scale
scale: $(SCALE_JOB)
	@BUILD_DIR=$(abspath $(O)) python3 -B selftests/scale/report.py $(SHAPES)
