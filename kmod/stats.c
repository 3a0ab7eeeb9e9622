// SPDX-License-Identifier: GPL-2.0-only
/* Module-wide counters, in debugfs as zcoll/stats. */
#include <linux/debugfs.h>
#include <linux/percpu.h>
#include <linux/seq_file.h>

#include "core.h"

static const char *const zcoll_stat_names[ZCOLL_NR_STATS] = {
	[ZCOLL_STAT_DOMAINS] = "domains",
	[ZCOLL_STAT_CONTEXTS] = "contexts",
	[ZCOLL_STAT_ADDRESS_SPACES] = "address_spaces",
	[ZCOLL_STAT_REGIONS] = "regions",
	[ZCOLL_STAT_WATCHES] = "watches",
	[ZCOLL_STAT_PINNED_BYTES] = "pinned_bytes",
	[ZCOLL_STAT_IOCTLS] = "ioctls",
	[ZCOLL_STAT_MMAPS] = "mmaps",
	[ZCOLL_STAT_FAULTS] = "faults",
	[ZCOLL_STAT_DOORBELLS] = "doorbells",
	[ZCOLL_STAT_RING_ENTRIES] = "ring_entries",
	[ZCOLL_STAT_REQUESTS] = "requests",
	[ZCOLL_STAT_DMA_BYTES] = "dma_bytes",
	[ZCOLL_STAT_DMA_DESCRIPTORS] = "dma_descriptors",
	[ZCOLL_STAT_CPU_COPY_BYTES] = "cpu_copy_bytes",
	[ZCOLL_STAT_COPY_TURNS] = "copy_turns",
	[ZCOLL_STAT_CONNECTIONS] = "connections",
	[ZCOLL_STAT_KEYS] = "keys",
	[ZCOLL_STAT_RDMA_SENT_BYTES] = "rdma_sent_bytes",
	[ZCOLL_STAT_RDMA_READ_BYTES] = "rdma_read_bytes",
	[ZCOLL_STAT_WORK_REQUESTS] = "work_requests",
};

static DEFINE_PER_CPU(long[ZCOLL_NR_STATS], zcoll_counters);
static struct dentry *zcoll_debugfs;

void zcoll_stat_add(enum zcoll_stat stat, long delta)
{
	this_cpu_add(zcoll_counters[stat], delta);
}

static int zcoll_stats_show(struct seq_file *seq, void *unused)
{
	int stat, cpu;

	for (stat = 0; stat < ZCOLL_NR_STATS; stat++) {
		long sum = 0;

		for_each_possible_cpu(cpu)
			sum += READ_ONCE(per_cpu(zcoll_counters[stat], cpu));
		/* The sum may catch a decrement but miss its increment. */
		seq_printf(seq, "%s %ld\n", zcoll_stat_names[stat],
			   max(sum, 0L));
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(zcoll_stats);

void __init zcoll_stats_init(void)
{
	zcoll_debugfs = debugfs_create_dir("zcoll", NULL);
	debugfs_create_file("stats", 0444, zcoll_debugfs, NULL,
			    &zcoll_stats_fops);
}

void zcoll_stats_exit(void)
{
	debugfs_remove_recursive(zcoll_debugfs);
}
