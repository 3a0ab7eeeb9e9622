// SPDX-License-Identifier: GPL-2.0-only
/* Domains: the domain file, its members, and the extents that they may map. */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/slab.h>

#include "core.h"

#define ZCOLL_FS_MAGIC 0x7a636f6c /* "zcol" */
#define ZCOLL_MAX_PGOFF (MAX_LFS_FILESIZE >> PAGE_SHIFT)

/*
 * Supplies an inode for each domain. The files themselves are not on this
 * mount, since a file drops its mount only after it has dropped the module.
 */
static struct vfsmount *zcoll_mount;

static atomic64_t zcoll_last_domain_id;

static int zcoll_fs_init_context(struct fs_context *fc)
{
	return init_pseudo(fc, ZCOLL_FS_MAGIC) ? 0 : -ENOMEM;
}

/* It has no .owner, or the mount would keep the module loaded. */
static struct file_system_type zcoll_fs = {
	.name = "zcoll",
	.init_fs_context = zcoll_fs_init_context,
	.kill_sb = kill_anon_super,
};

int __init zcoll_domain_init(void)
{
	zcoll_mount = kern_mount(&zcoll_fs);
	return PTR_ERR_OR_ZERO(zcoll_mount);
}

void zcoll_domain_exit(void)
{
	kern_unmount(zcoll_mount);
}

static struct zcoll_domain *zcoll_domain_alloc(void)
{
	struct zcoll_domain *domain;
	struct inode *inode;

	domain = kzalloc(sizeof(*domain), GFP_KERNEL_ACCOUNT);
	if (!domain)
		return ERR_PTR(-ENOMEM);
	inode = alloc_anon_inode(zcoll_mount->mnt_sb);
	if (IS_ERR(inode)) {
		kfree(domain);
		return ERR_CAST(inode);
	}

	kref_init(&domain->ref);
	domain->id = atomic64_inc_return(&zcoll_last_domain_id);
	domain->inode = inode;
	mutex_init(&domain->lock);
	hash_init(domain->members);
	xa_init_flags(&domain->extents, XA_FLAGS_ACCOUNT);
	domain->next_pgoff = 1; /* 0 is never an id */
	zcoll_stat_add(ZCOLL_STAT_DOMAINS, 1);
	return domain;
}

static void zcoll_domain_free(struct kref *ref)
{
	struct zcoll_domain *domain = container_of(ref, typeof(*domain), ref);

	WARN_ON_ONCE(domain->nr_members);
	xa_destroy(&domain->extents);
	mutex_destroy(&domain->lock);
	iput(domain->inode);
	kfree(domain);
	zcoll_stat_add(ZCOLL_STAT_DOMAINS, -1);
}

static void zcoll_domain_put(struct zcoll_domain *domain)
{
	kref_put(&domain->ref, zcoll_domain_free);
}

static bool zcoll_domain_has_mm(struct zcoll_domain *domain,
				struct mm_struct *mm)
{
	struct zcoll_context *ctx;

	lockdep_assert_held(&domain->lock);
	hash_for_each_possible(domain->members, ctx, member, (unsigned long)mm)
		if (ctx->mm == mm)
			return true;
	return false;
}

static struct zcoll_extent *zcoll_domain_extent(struct zcoll_domain *domain,
						pgoff_t pgoff)
{
	unsigned long index = pgoff;
	struct zcoll_extent *extent;

	lockdep_assert_held(&domain->lock);
	/* The first extent that ends at or after the offset. */
	extent = xa_find(&domain->extents, &index, ULONG_MAX, XA_PRESENT);
	return extent && extent->pgoff <= pgoff ? extent : NULL;
}

/* Returns the region that holds @place, with a reference, or NULL. */
struct zcoll_region *zcoll_domain_region(struct zcoll_domain *domain, u64 place)
{
	struct zcoll_region *region;
	struct zcoll_extent *extent;

	mutex_lock(&domain->lock);
	extent = zcoll_domain_extent(domain, place >> PAGE_SHIFT);
	region = extent ? extent->region : NULL;
	if (region)
		kref_get(&region->ref);
	mutex_unlock(&domain->lock);
	return region;
}

static int zcoll_domain_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct zcoll_domain *domain = file->private_data;
	struct zcoll_extent *extent;
	int err;

	if (mutex_lock_killable(&domain->lock))
		return -EINTR;
	extent = zcoll_domain_extent(domain, vma->vm_pgoff);
	if (!zcoll_domain_has_mm(domain, vma->vm_mm))
		err = -EPERM;
	else if (!extent)
		err = -ENOENT;
	else
		err = zcoll_extent_mmap(extent, vma);
	mutex_unlock(&domain->lock);
	return err;
}

static int zcoll_domain_release(struct inode *inode, struct file *file)
{
	zcoll_domain_put(file->private_data);
	return 0;
}

static const struct file_operations zcoll_domain_fops = {
	.owner = THIS_MODULE,
	.mmap = zcoll_domain_mmap,
	.get_unmapped_area = thp_get_unmapped_area,
	.release = zcoll_domain_release,
};

int zcoll_cmd_domain_create(struct zcoll_cmd *cmd)
{
	struct zcoll_domain_create *arg = &cmd->arg.create;
	struct zcoll_domain *domain;
	struct file *file;
	int fd, err;

	if (arg->flags || arg->__reserved)
		return -EOPNOTSUPP;

	domain = zcoll_domain_alloc();
	if (IS_ERR(domain))
		return PTR_ERR(domain);
	file = anon_inode_getfile("[zcoll-domain]", &zcoll_domain_fops, domain,
				  O_RDONLY);
	if (IS_ERR(file)) {
		zcoll_domain_put(domain);
		return PTR_ERR(file);
	}
	/* The file owns the reference from here. */
	file->f_mapping = domain->inode->i_mapping;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0) {
		err = fd;
		goto put_file;
	}
	arg->domain_fd = fd;
	err = zcoll_cmd_reply(cmd);
	if (err)
		goto put_fd;
	fd_install(fd, file);
	return 0;

put_fd:
	put_unused_fd(fd);
put_file:
	fput(file);
	return err;
}

static int zcoll_domain_add_member(struct zcoll_domain *domain,
				   struct zcoll_context *ctx)
{
	int err = 0;

	if (mutex_lock_killable(&domain->lock))
		return -EINTR;
	if (domain->nr_members < ZCOLL_MAX_CONTEXTS) {
		hash_add(domain->members, &ctx->member, (unsigned long)ctx->mm);
		domain->nr_members++;
		kref_get(&domain->ref);
	} else {
		err = -ENOSPC;
	}
	mutex_unlock(&domain->lock);
	return err;
}

/* Adds @ctx to the domain behind @fd. The domain stays valid until @ctx leaves. */
struct zcoll_domain *zcoll_domain_enter(struct zcoll_context *ctx, int fd)
{
	struct zcoll_domain *domain = NULL;
	struct file *file = fget(fd);
	int err = -EINVAL;

	if (!file)
		return ERR_PTR(-EBADF);
	if (file->f_op == &zcoll_domain_fops) {
		domain = file->private_data;
		err = zcoll_domain_add_member(domain, ctx);
	}
	fput(file);
	return err ? ERR_PTR(err) : domain;
}

void zcoll_domain_leave(struct zcoll_domain *domain, struct zcoll_context *ctx)
{
	mutex_lock(&domain->lock);
	hash_del(&ctx->member);
	domain->nr_members--;
	mutex_unlock(&domain->lock);
	zcoll_domain_put(domain);
}

static unsigned long zcoll_extent_key(const struct zcoll_extent *extent)
{
	return extent->pgoff + extent->nr_pages - 1;
}

static int zcoll_domain_place(struct zcoll_domain *domain,
			      struct zcoll_extent *extent, unsigned long addr)
{
	pgoff_t pgoff = domain->next_pgoff;

	lockdep_assert_held(&domain->lock);
	/*
	 * thp_get_unmapped_area() aligns a mapping like its offset. Align the
	 * offset like the owner's address, and huge pages line up in both.
	 */
	if (extent->nr_pages >= PTRS_PER_PTE)
		pgoff += ((addr >> PAGE_SHIFT) - pgoff) % PTRS_PER_PTE;
	if (pgoff + extent->nr_pages > ZCOLL_MAX_PGOFF)
		return -ENOSPC;

	extent->pgoff = pgoff;
	domain->next_pgoff = pgoff + extent->nr_pages;
	return xa_reserve(&domain->extents, zcoll_extent_key(extent),
			  GFP_KERNEL_ACCOUNT);
}

/*
 * Returns an extent with a new offset, for the pages at the owner's @addr.
 * Nobody can map it until zcoll_domain_publish(). Published or not, it must be
 * released with zcoll_domain_revoke().
 */
struct zcoll_extent *zcoll_domain_reserve(struct zcoll_domain *domain,
					  unsigned long addr,
					  unsigned long nr_pages)
{
	struct zcoll_extent *extent = zcoll_extent_create(nr_pages);
	int err;

	if (!extent)
		return ERR_PTR(-ENOMEM);
	err = mutex_lock_killable(&domain->lock);
	if (!err) {
		err = zcoll_domain_place(domain, extent, addr);
		mutex_unlock(&domain->lock);
	}
	if (err) {
		zcoll_extent_put(extent);
		return ERR_PTR(err);
	}
	return extent;
}

/* The caller must keep @pages, and the pages in it, until it revokes @extent. */
void zcoll_domain_publish(struct zcoll_domain *domain,
			  struct zcoll_extent *extent, struct page **pages)
{
	extent->pages = pages;
	mutex_lock(&domain->lock);
	/* The entry is reserved, so this cannot fail. */
	xa_store(&domain->extents, zcoll_extent_key(extent), extent, GFP_NOWAIT);
	mutex_unlock(&domain->lock);
}

/* On return no page table refers to the pages, and @extent must not be used. */
void zcoll_domain_revoke(struct zcoll_domain *domain,
			 struct zcoll_extent *extent)
{
	mutex_lock(&domain->lock);
	xa_erase(&domain->extents, zcoll_extent_key(extent));
	mutex_unlock(&domain->lock);
	zcoll_extent_revoke(extent, domain->inode->i_mapping);
	zcoll_extent_put(extent);
}
