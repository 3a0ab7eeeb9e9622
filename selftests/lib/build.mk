# SPDX-License-Identifier: MIT

# The harness for tests that run ranks. Link a test with $(TEST_HARNESS_OBJS)
# and $(TEST_LINK_ZCOLL), and make it depend on $(O)/lib/libzcoll.so.
TEST_HARNESS_OBJS = $(addprefix $(O)/obj/selftests/lib/,buffer.o check.o job.o)
TEST_LINK_ZCOLL = -L$(O)/lib -lzcoll -Wl,-rpath,'$$ORIGIN/../../lib'
