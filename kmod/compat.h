/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fallbacks for older kernels. Each ZCOLL_HAVE_ macro comes from a file in
 * probes/. The prefix keeps them apart from the HAVE_ macros of an OFED tree.
 */
#ifndef ZCOLL_COMPAT_H
#define ZCOLL_COMPAT_H

#include <linux/dmaengine.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <net/genetlink.h>

/* Not in quotes: each module has its own. */
#include <probes.h>

#ifndef ZCOLL_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef ZCOLL_HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm,
						unsigned long addr)
{
	struct vm_area_struct *vma = find_vma(mm, addr);

	return vma && vma->vm_start <= addr ? vma : NULL;
}
#endif

#ifndef ZCOLL_HAVE_STRUCT_FOLIO
/* The head of a compound page, or a single page. */
struct folio {
	union {
		struct page page;
		struct {
			char before[offsetof(struct page, mapping)];
			struct address_space *mapping;
			pgoff_t index;
		};
	};
};

#define page_folio(p) container_of(compound_head(p), struct folio, page)
#endif

/* These came one by one. As macros, they also replace those that the kernel has. */
#ifndef ZCOLL_HAVE_FOLIO_TESTS
#define folio_pfn(folio) page_to_pfn(&(folio)->page)
#define folio_nr_pages(folio) compound_nr(&(folio)->page)
#define folio_test_anon(folio) PageAnon(&(folio)->page)
#define folio_test_hugetlb(folio) PageHuge(&(folio)->page)
#define folio_test_large(folio) PageHead(&(folio)->page)
#define folio_test_swapbacked(folio) PageSwapBacked(&(folio)->page)
#endif

/* A 64-bit kernel has no high memory. */
#ifndef ZCOLL_HAVE_KMAP_LOCAL_PAGE
#define kmap_local_page(page) page_address(page)
#define kunmap_local(addr) ((void)(addr))
#endif

#ifndef ZCOLL_HAVE_MEMCPY_PAGE
static inline void memcpy_page(struct page *to, size_t to_offset,
			       struct page *from, size_t from_offset, size_t len)
{
	memcpy(page_address(to) + to_offset, page_address(from) + from_offset,
	       len);
}
#endif

/* The PFN argument of vmf_insert_pfn_pmd(), whose type differs between kernels. */
#ifdef ZCOLL_HAVE_PFN_T
#include <linux/pfn_t.h>
#define zcoll_huge_pfn(page) page_to_pfn_t(page)
#else
#define zcoll_huge_pfn(page) page_to_pfn(page)
#endif

/* The second argument of ->huge_fault(), and its value for a PMD. */
#ifdef ZCOLL_HAVE_PAGE_ENTRY_SIZE
#define zcoll_fault_size_t enum page_entry_size
#define ZCOLL_FAULT_SIZE_PMD PE_SIZE_PMD
#else
#define zcoll_fault_size_t unsigned int
#define ZCOLL_FAULT_SIZE_PMD (PMD_SHIFT - PAGE_SHIFT)
#endif

#ifndef ZCOLL_HAVE_DMAENGINE_GET_DMA_DEVICE
static inline struct device *dmaengine_get_dma_device(struct dma_chan *chan)
{
	return chan->device->dev;
}
#endif

/*
 * set_active_memcg() for task context. A module cannot call that function on
 * 5.10, where it refers to a variable that is not exported, and a compile probe
 * cannot detect a missing export.
 */
static inline struct mem_cgroup *zcoll_set_task_memcg(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	swap(current->active_memcg, memcg);
#endif
	return memcg;
}

/* Limits a multicast group to CAP_SYS_ADMIN. Undefined if the kernel cannot. */
#if defined(GENL_MCAST_CAP_SYS_ADMIN)
#define ZCOLL_GROUP_FOR_ADMINS .flags = GENL_MCAST_CAP_SYS_ADMIN
#elif defined(ZCOLL_HAVE_GENL_MCAST_CAP_SYS_ADMIN_FIELD)
#define ZCOLL_GROUP_FOR_ADMINS .cap_sys_admin = 1
#endif

/* The namespace of our exports is a string in some kernels, and a word in others. */
#ifdef ZCOLL_HAVE_UNQUOTED_NAMESPACE
#define ZCOLL_EXPORT(symbol) EXPORT_SYMBOL_NS_GPL(symbol, ZCOLL)
#define ZCOLL_IMPORT() MODULE_IMPORT_NS(ZCOLL)
#else
#define ZCOLL_EXPORT(symbol) EXPORT_SYMBOL_NS_GPL(symbol, "ZCOLL")
#define ZCOLL_IMPORT() MODULE_IMPORT_NS("ZCOLL")
#endif

#endif /* ZCOLL_COMPAT_H */
