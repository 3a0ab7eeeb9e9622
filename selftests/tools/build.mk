# SPDX-License-Identifier: MIT

$(O)/selftests/tools/corrupt.so: selftests/tools/corrupt.c include/zcoll/zcoll.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) $(LDFLAGS) -fPIC \
		-shared -o $@ $< -ldl

$(O)/selftests/tools/no-cma: selftests/tools/no_cma.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $<

$(O)/selftests/tools/parse: selftests/tools/parse.c $(O)/obj/lib/base/parse.o
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Ilib $(KSELFTEST_FLAGS) \
		-Wno-missing-prototypes $(LDFLAGS) -o $@ $^

HOST_TESTS += $(O)/selftests/tools/parse
TEST_DEPS += $(addprefix $(O)/selftests/tools/,corrupt.so no-cma) $(BENCH_PROGRAMS) \
	$(BENCH_SELF) $(addprefix $(O)/bench/,counts growth $(if $(SANITIZE),,lines))
HOST_TESTS += $(addprefix selftests/tools/,run.py info.py bench.py launchers.py \
	self_bench.py versus.py $(if $(SANITIZE),,growth.py))
