# SPDX-License-Identifier: MIT

# Which test runs where. A name is a path under selftests/: either a script, or a
# program that build.mk makes from NAME.c. The lists are:
#
#   HOST_TESTS            run on the host
#   GUEST_TESTS           run as root in a guest of each x86 kernel
#   GUEST_TESTS_KERNEL    the same, for one kernel: one of GUEST_KERNELS, or arm64
#   CLUSTER_TESTS_SHAPE   run in several guests at once, on each x86 kernel.
#                         SHAPE is 2 or 3 nodes, or 2x2: two with two rails
#   CLUSTER_TESTS_SHAPE_KERNEL
#                         the same, for one kernel, as in CLUSTER_TESTS_3_6.12
#   LONG_GUEST_TESTS, LONG_CLUSTER_TESTS_SHAPE
#                         as without LONG_, but on debug only in "make soak"
#   SOAK_CLUSTER_TESTS_SHAPE
#                         on debug in "make soak", and nowhere else
#   GUEST_DRIVERS         run on the host, and start guests themselves
#   OFI_HOST_TESTS, OFI_CLUSTER_TESTS
#                         run on path ofi in "make test-ofi"; the second in two guests
#   TEST_HELPERS          programs that tests run, and that are not tests
#   INTERNAL_TESTS        those of the above that call the library's hidden
#                         functions, and so link libzcoll.a
#
# NAME-pin is NAME.c built with -DON_MODULE. NAME-address and NAME-thread are
# NAME.c and the library built with that sanitizer.
#
# An x86 guest has Soft-RoCE (rxe0, on 10.77.0.1 if it is alone) and the test DMA
# provider. A program that reloads $PROVIDER_PATH leaves it with its defaults.
#
# In a cluster, node i is 10.77.0.(i+1), and ZCOLL_RANK, ZCOLL_SIZE and ZCOLL_ROOT
# are set. All nodes start each program together, and each prints the same cases
# as TAP. A case counts once, and must pass on every node that was not killed.
# $VM_CONTROL takes "cut", "mend", "kill" and "sync": see
# Documentation/internals/testing.md. Each shape and kernel in use costs a boot, and
# so does each program after one that kills a node. On debug, that is minutes.

in = $(addprefix $(1)/,$(2))

HOST_TESTS := \
	$(call in,base,parse settings) \
	$(call in,topo,places remote tuning_file.py) \
	$(call in,reduce,answers compare partial answers-arm64 compare-arm64 partial-arm64) \
	mem/alloc \
	$(call in,trace/plugin,loading events) \
	$(call in,boot,init multinode rail_order rails) \
	$(call in,boot/launcher,by_hand.py mpirun.py one_node.py slurm.py) \
	$(call in,coll/multinode,bits failure payload traffic) \
	$(call in,core,failure fork) \
	$(call in,transport/net,api collectives failure growth locking outage signals suspend) \
	transport/conformance $(call in,transport/rdma,pool protocol) \
	$(call in,transport/ofi,choice modes) \
	$(call in,p2p,choice delivery failure order random sink) \
	$(call in,plan,flaws properties) \
	$(call in,coll,arithmetic choice early fallback form_errors forms mismatch parallel \
		properties levels partials relay search soak staging tree_mode warm) \
	$(call in,async,backlog coroutines groups requests streams threads) \
	$(call in,comm,derive grow lifecycle links multinode_shrink shrink) \
	$(call in,api,allgather_into arguments manners sizes) \
	$(call in,api/channel,cache calls) \
	api/loader/identity \
	$(call in,api/plan,builder failure parts planners) \
	$(call in,mpi,forms.py jobs.py nodes.py trial.py) \
	python/suite \
	$(call in,torch,suite nodes) \
	$(call in,tools/bench,hosts.py self_bench.py versus.py) \
	kmod/kbuild/find_ofed.py tools/vm/runner.py \
	$(call in,tools/zcoll,bench.py info.py mpirun.py plan.py run.py ps/tools.py tune/tune.py) \
	$(call in,tools/zcoll/check,one_node.py nodes.py) \
	$(call in,tools/zcoll/trace,record.py clocks.py nodes.py report.py) \
	$(call in,tools/zcoll/why,stuck.py across.py identity.py under_mpi.py) \
	examples/run models/check scale/smoke.py

# A sanitizer mixes with no other sanitizer, allocator or plain program.
ifndef SANITIZE
HOST_TESTS += abi/check api/linking parsers/run tools/bench/growth.py \
	tools/packaging/install.py \
	$(foreach s,address thread,$(patsubst %,async/%-$(s),coroutines groups requests streams threads))
endif

GUEST_TESTS := \
	$(call in,kmod/dma,engine lifetime) \
	kdev/zero_copy \
	$(call in,kmod,ioctl mapping stale watch memory accounting isolation lifetime ring) \
	$(call in,kmod/netlink,family visibility) \
	$(call in,kmod/rdma,connect transfer failure access adapter demand poll) \
	$(call in,kmod/stress,kills races) \
	kmod/tracepoints

LONG_GUEST_TESTS := \
	kmod/dma/copy \
	$(call in,kdev,cache lifetime memory) \
	kmod/ioctl32 \
	coll/properties-pin \
	$(call in,kmod/rdma,key_limit backlog)

# Soft-RoCE in 5.10 would spin on the fuzzer's messages that find no receive.
GUEST_TESTS_debug := async/persistent_pin $(call in,kmod/stress,faults fuzz)

GUEST_TESTS_6.12 := \
	api/channel/cache-pin \
	kmod/dma/longest \
	$(call in,zerocopy,dma_choice dma_operations dma_failure) \
	coll/forms-pin \
	comm/grow-pin \
	$(call in,kdev,ages device limits containers warm) \
	tools/zcoll/ps/with-module \
	p2p/delivery-pin \
	trace/plugin/dma \
	kmod/rdma/write \
	kmod/stress/fuzz \
	trace/tools.py \
	tools/zcoll/tune/with-module

GUEST_TESTS_6.1 := zerocopy/dma_operations

# That kernel is small, and has a real DMA driver in place of the test provider.
GUEST_TESTS_arm64 := async/coroutines kmod/dma/copy zerocopy/dma_operations tools/vm/arm64 \
	$(call in,kmod,ioctl lifetime mapping ring stale)

CLUSTER_TESTS_2_6.12 := kmod/rdma/link $(call in,transport/rdma,adapters grow peers polling)

CLUSTER_TESTS_2x2_6.12 := \
	transport/conformance-pin \
	$(call in,transport/rdma,properties copies costs choice withdrawal verbs watch secret warm) \
	mpi/rdma/guests.py \
	trace/plugin/rdma

# loss kills a node, so it comes last.
CLUSTER_TESTS_3_6.12 := $(call in,transport/rdma,properties loss)
SOAK_CLUSTER_TESTS_3 := transport/rdma/loss

OFI_HOST_TESTS := transport/conformance $(call in,transport/ofi,failure loss) \
	$(call in,transport/net,api failure) $(call in,coll/multinode,bits failure)
OFI_CLUSTER_TESTS := $(call in,transport/ofi,conformance guests)

GUEST_DRIVERS := kdev/yama-guest topo/numa-guest $(call in,tools/vm,guest.py nodes.py)

TEST_HELPERS := harness/no_cma harness/corrupt.so api/smoke api/loader/worker \
	boot/launcher/rank kdev/yama topo/numa kmod/netlink/pair trace/job \
	$(call in,tools/zcoll,check/fault.so ps/job trace/subject why/actor why/forge)

INTERNAL_TESTS := $(call in,transport/ofi,guests loss modes) \
	base/parse $(call in,topo,numa places) \
	$(call in,reduce,answers compare partial) boot/rail_order \
	$(call in,transport/rdma,adapters costs peers pool protocol secret warm) \
	kdev/warm $(call in,p2p,choice sink) $(call in,plan,flaws properties) \
	async/backlog transport/net/growth coll/multinode/payload transport/net/locking $(call in,coll,choice levels partials search warm) \
	$(call in,comm,grow links)
