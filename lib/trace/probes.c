// SPDX-License-Identifier: MIT
/*
 * The sink for USDT probes. We write their ELF notes ourselves, so that every
 * build has them, and so that all can share one semaphore.
 */
#include "trace/sinks.h"
#include "trace/switch.h"

/* The kernel finds it by its offset in the file, so it cannot be in .bss. */
unsigned short zcoll_probes_semaphore __attribute__((section(".probes"), used));

#if defined(__x86_64__) || defined(__aarch64__)

/* Tools compare its address with that in a note, to see if the file was moved. */
__asm__(".pushsection .stapsdt.base, \"aG\", %progbits, .stapsdt.base, comdat\n"
	".weak _.stapsdt.base\n"
	".hidden _.stapsdt.base\n"
	"_.stapsdt.base: .space 1\n"
	".size _.stapsdt.base, 1\n"
	".popsection");

#define ARG(value) "r"((uint64_t)(value))

/*
 * A no-op, and a note of type 3 that says where it and its arguments are. Those
 * are ABI. There are six because Debian 12's bpftrace can read no more.
 */
#define PROBE(name, record)                                              \
	__asm__ volatile(                                                \
		"1: nop\n"                                               \
		".pushsection .note.stapsdt, \"\", %%note\n"             \
		".balign 4\n"                                            \
		".4byte 8, 3f - 2f, 3\n"                                 \
		".asciz \"stapsdt\"\n"                                   \
		"2: .8byte 1b, _.stapsdt.base, zcoll_probes_semaphore\n" \
		".asciz \"zcoll\", \"" #name "\"\n"                      \
		".asciz \"8@%0 8@%1 8@%2 8@%3 8@%4 8@%5\"\n"             \
		"3: .balign 4\n"                                         \
		".popsection"                                            \
		:                                                        \
		: ARG((record)->communicator), ARG((record)->sequence),  \
		  ARG((record)->rank), ARG((record)->operation),         \
		  ARG((record)->bytes), ARG(record)                      \
		: "memory")
#else
#define PROBE(name, record) ((void)(record))
#endif

static bool probes_switched_on(const struct zcoll_trace_comm *comm)
{
	(void)comm;
	return load_relaxed(&zcoll_probes_semaphore);
}

static void fire(const struct zcoll_trace_event *event, bool ended)
{
	struct zcoll_trace_record record;

	if (!zcoll_trace_describe(&record, event, ended))
		return;
	if (record.tracepoint == ZCOLL_TRACEPOINT_COLLECTIVE_BEGIN)
		PROBE(collective_begin, &record);
	else if (record.tracepoint == ZCOLL_TRACEPOINT_COLLECTIVE_END)
		PROBE(collective_end, &record);
	else if (record.tracepoint == ZCOLL_TRACEPOINT_MESSAGE_BEGIN)
		PROBE(message_begin, &record);
	else
		PROBE(message_end, &record);
}

static void probes_begin(struct zcoll_trace_event *event)
{
	fire(event, false);
}

static void probes_end(struct zcoll_trace_event *event)
{
	fire(event, true);
}

const struct zcoll_sink zcoll_probes_sink = {
	.switched_on = probes_switched_on,
	.begin = probes_begin,
	.end = probes_end,
};
