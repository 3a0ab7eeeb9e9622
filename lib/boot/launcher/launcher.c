// SPDX-License-Identifier: MIT
/*
 * Reading a process's rank, and its job's size and root, from the variables of
 * zcoll run, torchrun, Open MPI, Hydra or Slurm.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/settings.h"
#include "boot/launcher/pmi_client.h"
#include "boot/launcher/launcher.h"
#include "boot/launcher/slurm.h"

/**
 * struct launcher - the variables that one launcher sets
 * @name: for messages
 * @rank: the process's rank
 * @size: the job's size
 * @local_size: its ranks on this node
 * @nr_nodes: its nodes
 * @run: the same on all nodes, and different for each job; may be unset
 * @job: together they tell jobs apart; some may be unset
 * @own: they tell launches apart, and only the launcher sets them; may be unset
 */
struct launcher {
	const char *name;
	const char *rank;
	const char *size;
	const char *local_size;
	const char *nr_nodes;
	const char *run[2];
	const char *job[4];
	const char *own[2];
};

enum {
	OWN,
	TORCHRUN,
	OPEN_MPI,
	HYDRA,
	SLURM
};

/* Innermost first. A batch script has SLURM_PROCID too, but no step size. */
static const struct launcher launchers[] = {
	[OWN] = { .name = "zcoll",
		  .rank = "ZCOLL_RANK",
		  .size = "ZCOLL_SIZE",
		  .own = { "ZCOLL_LAUNCH" } },
	[TORCHRUN] = { .name = "torchrun",
		       .rank = "RANK",
		       .size = "WORLD_SIZE",
		       .local_size = "LOCAL_WORLD_SIZE",
		       .run = { "TORCHELASTIC_RUN_ID", "MASTER_PORT" },
		       .job = { "MASTER_ADDR", "MASTER_PORT",
				"TORCHELASTIC_RUN_ID",
				"TORCHELASTIC_RESTART_COUNT" },
		       .own = { "TORCHELASTIC_RUN_ID",
				"TORCHELASTIC_ERROR_FILE" } },
	[OPEN_MPI] = { .name = "Open MPI",
		       .rank = "OMPI_COMM_WORLD_RANK",
		       .size = "OMPI_COMM_WORLD_SIZE",
		       .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
		       .run = { "PMIX_NAMESPACE" },
		       .job = { "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid" },
		       .own = { "PMIX_NAMESPACE" } },
	[HYDRA] = { .name = "Hydra",
		    .rank = "PMI_RANK",
		    .size = "PMI_SIZE",
		    .local_size = "MPI_LOCALNRANKS",
		    .own = { "PMI_FD", "MPI_LOCALNRANKS" } },
	[SLURM] = { .name = "Slurm",
		    .rank = "SLURM_PROCID",
		    .size = "SLURM_STEP_NUM_TASKS",
		    .nr_nodes = "SLURM_STEP_NUM_NODES",
		    .run = { "SLURM_JOB_ID", "SLURM_STEP_ID" },
		    .job = { "SLURM_JOB_ID", "SLURM_STEP_ID" },
		    .own = { "SLURM_JOB_ID", "SLURM_STEP_ID" } },
};

static bool has_set_place(const struct launcher *launcher)
{
	return zcoll_getenv(launcher->rank) && zcoll_getenv(launcher->size);
}

/* srun --mpi=pmi2 sets Hydra's rank and size too, but not its local size. */
static bool is_slurms_pmi(const struct launcher *launcher)
{
	return launcher == &launchers[HYDRA] && zcoll_getenv("PMI_JOBID") &&
	       !zcoll_getenv(launcher->local_size) &&
	       has_set_place(&launchers[SLURM]);
}

static const struct launcher *find_launcher(void)
{
	/*
	 * If only one of our two variables is set, report it instead of going
	 * on.
	 */
	if (zcoll_getenv("ZCOLL_RANK") || zcoll_getenv("ZCOLL_SIZE"))
		return &launchers[OWN];
	for (size_t i = OWN + 1; i < ARRAY_SIZE(launchers); i++)
		if (has_set_place(&launchers[i]) &&
		    !is_slurms_pmi(&launchers[i]))
			return &launchers[i];
	return NULL;
}

static long number_or(const char *name, long fallback)
{
	const char *text = name ? zcoll_getenv(name) : NULL;
	long number = text ? strtol(text, NULL, 10) : fallback;

	/* Leave space for callers to add one. */
	return number < INT_MAX ? number : INT_MAX - 1;
}

/*
 * Hydra names no job, but one proxy made the PMI sockets of all ranks on the
 * node. Asking the socket who made it leaves the PMI stream to MPI.
 */
static pid_t hydra_proxy(void)
{
	struct ucred maker;
	socklen_t len = sizeof(maker);

	if (getsockopt((int)number_or("PMI_FD", -1), SOL_SOCKET, SO_PEERCRED,
		       &maker, &len) ||
	    maker.pid <= 0)
		return getppid();
	return maker.pid;
}

static bool is_loopback_name(const char *host)
{
	return zcoll_is_word(host, "localhost") || !strcmp(host, "::1") ||
	       (!strncmp(host, "127.", 4) &&
		!host[strspn(host, "0123456789.")]);
}

/* @host is @len bytes, perhaps in brackets. */
static bool set_root(struct zcoll_identity *identity, const char *host,
		     size_t len, long port)
{
	if (len > 2 && host[0] == '[' && host[len - 1] == ']') {
		host++;
		len -= 2;
	}
	if (!len || len >= sizeof(identity->server_names) || port < 1 ||
	    port > UINT16_MAX)
		return false;
	memcpy(identity->server_names, host, len);
	identity->port = port;
	identity->is_server = identity->rank == 0;
	if (!is_loopback_name(identity->server_names))
		identity->extent = ZCOLL_ANY_NODES;
	return true;
}

static bool take_host_and_port(struct zcoll_identity *identity,
			       const char *root)
{
	const char *colon = strrchr(root, ':');
	uint64_t port;

	return colon && !strpbrk(root, "/ ") &&
	       zcoll_parse_number(colon + 1, &port) && port <= UINT16_MAX &&
	       set_root(identity, root, colon - root, (long)port);
}

/* Stores the root in @identity->job, normalized so that all ranks agree. */
static bool take_root(struct zcoll_identity *identity, const char *text)
{
	static const char scheme[] = "tcp://";
	char *root = identity->job;
	size_t len;

	if (!zcoll_parse_text(text, root, sizeof(identity->job)))
		return false;
	if (*root == '/' || *root == '@')
		return true;
	len = strlen(root);
	if (!strncasecmp(root, scheme, strlen(scheme))) {
		len -= strlen(scheme);
		len -= len && root[strlen(scheme) + len - 1] == '/';
		memmove(root, root + strlen(scheme), len);
		root[len] = '\0';
	}
	return take_host_and_port(identity, root);
}

static int name_job(const struct launcher *launcher,
		    struct zcoll_identity *identity)
{
	const char *root = zcoll_getenv("ZCOLL_ROOT");
	const char *master = zcoll_getenv("MASTER_ADDR");
	size_t size = sizeof(identity->job);
	char *job = identity->job;

	if (root) {
		if (!take_root(identity, root))
			return zcoll_error(
				-EINVAL,
				"ZCOLL_ROOT=%.200s: expected host:port, @name or /path",
				root);
		return 0;
	}
	/* MASTER_PORT itself is taken by torchrun's store. */
	if (launcher == &launchers[TORCHRUN] && master &&
	    number_or("MASTER_PORT", 0) > 0)
		set_root(identity, master, strlen(master),
			 number_or("MASTER_PORT", -1) + 1);
	if (launcher == &launchers[HYDRA])
		zcoll_append(job, size, "hydra:%d", hydra_proxy());
	for (size_t i = 0; i < ARRAY_SIZE(launcher->job); i++)
		if (launcher->job[i] && zcoll_getenv(launcher->job[i]))
			zcoll_append(job, size, "%s:%s",
				     *job ? "" : launcher->name,
				     zcoll_getenv(launcher->job[i]));
	if (!*job)
		return zcoll_error(
			-EINVAL,
			"%s is above 1 but nothing says where the ranks meet: set ZCOLL_ROOT to host:port, @name or /path",
			launcher->size);
	return 0;
}

int zcoll_getenv_place(const char *rank_name, const char *size_name, int *rank,
		       int *size)
{
	return zcoll_getenv_int(size_name, 1, INT_MAX, size) ?:
		       zcoll_getenv_int(rank_name, 0, *size - 1, rank);
}

static int read_place(const struct launcher *launcher, int *rank, int *size)
{
	*rank = 0;
	*size = 1;
	if ((!launcher || launcher == &launchers[SLURM]) &&
	    zcoll_getenv("PMI_PORT") && zcoll_getenv("PMI_ID"))
		return zcoll_error(
			-EOPNOTSUPP,
			"Hydra's port mode gives no rank or size: start mpiexec without -pmi-port");
	if (!launcher)
		return 0;
	return zcoll_getenv_place(launcher->rank, launcher->size, rank, size);
}

int zcoll_launcher_place(int *rank, int *size)
{
	return read_place(find_launcher(), rank, size);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
	return text ? hash_mix(hash, hash_text(text, strlen(text))) : hash;
}

uint64_t zcoll_launcher_digest(void)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		const struct launcher *launcher = &launchers[i];

		if (!has_set_place(launcher))
			continue;
		for (size_t j = 0;
		     j < ARRAY_SIZE(launcher->own) && launcher->own[j]; j++)
			digest = mix_text(digest,
					  zcoll_getenv(launcher->own[j]));
	}
	return digest;
}

/* A digest of ZCOLL_JOB, or 0. */
static uint64_t job_digest(void)
{
	const char *text = zcoll_getenv("ZCOLL_JOB");
	char name[PATH_MAX];

	return mix_text(0, text && zcoll_parse_text(text, name, sizeof(name)) ?
				   name :
				   text);
}

/* Ranks whose secrets differ are certainly of different jobs. */
static uint64_t secret_of(const struct launcher *launcher)
{
	uint64_t secret = job_digest();

	for (size_t i = 0; i < ARRAY_SIZE(launcher->run) && launcher->run[i];
	     i++)
		secret = mix_text(secret, zcoll_getenv(launcher->run[i]));
	return secret;
}

/* "none" is torchrun's default. */
static bool has_run_id(const struct launcher *launcher)
{
	const char *id = launcher->run[0] ? zcoll_getenv(launcher->run[0]) :
					    NULL;

	return id && strcmp(id, "none") != 0;
}

/*
 * Ranks whose fingerprints differ are probably of different jobs. They may
 * still be one job, so they get an error and are not left to wait for each
 * other.
 */
static uint32_t fingerprint_of(const struct launcher *launcher,
			       const struct zcoll_identity *identity)
{
	const char *name = zcoll_getenv("ZCOLL_JOB");
	char program[PATH_MAX] = "";

	if (name || !identity->port || has_run_id(launcher))
		return (uint32_t)job_digest();
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		*program = '\0';
	/*
	 * The link has this suffix if the program has been rebuilt meanwhile.
	 */
	*(strstr(program, " (deleted)") ?: strchr(program, '\0')) = '\0';
	return (uint32_t)mix_text(mix_text(geteuid(), basename(program)),
				  zcoll_getenv("SLURM_JOB_ID"));
}

/* For a job that spans nodes, and has been given no root. */
static bool find_root(const struct launcher *launcher,
		      struct zcoll_identity *identity)
{
	bool pmix = number_or("PMIX_RANK", -1) == identity->rank;

	identity->root_from_launcher = true;
	if (launcher == &launchers[HYDRA] && zcoll_getenv("PMI_FD"))
		identity->pmi = &zcoll_pmi_client;
	else if (launcher == &launchers[OPEN_MPI] && pmix)
		identity->pmi = &zcoll_pmix_client;
	else if (launcher != &launchers[SLURM])
		return false;
	else if (pmix && zcoll_pmix_available())
		identity->pmi = &zcoll_pmix_client;
	return identity->pmi || zcoll_slurm_find_root(identity);
}

int zcoll_identity_from_launcher(struct zcoll_identity *identity)
{
	const struct launcher *launcher = find_launcher();
	long local_size;
	bool multinode;
	int err;

	*identity = (struct zcoll_identity){ 0 };
	err = read_place(launcher, &identity->rank, &identity->size);
	if (err || !launcher || identity->size == 1)
		return err;
	local_size = number_or(launcher->local_size, identity->size);
	if (local_size < identity->size)
		identity->local_size = (int)local_size;
	multinode = local_size < identity->size ||
		    number_or(launcher->nr_nodes, 1) > 1;
	err = name_job(launcher, identity);
	if (multinode && identity->extent == ZCOLL_ONE_NODE &&
	    (zcoll_getenv("ZCOLL_ROOT") || !find_root(launcher, identity)))
		return zcoll_error(
			-EOPNOTSUPP,
			"%s spread the job over several nodes: set ZCOLL_ROOT to host:port, with a name or address of rank 0's node",
			launcher->name);
	/*
	 * The reverse does not follow: containers may separate the ranks of one
	 * node.
	 */
	if (multinode)
		identity->extent = ZCOLL_MANY_NODES;
	identity->secret = secret_of(launcher);
	identity->fingerprint = fingerprint_of(launcher, identity);
	/* Jobs that share a port get a Unix socket each. */
	if (identity->port && identity->secret)
		zcoll_append(identity->job, sizeof(identity->job), " #%08x",
			     (uint32_t)hash_mix(1, identity->secret));
	return err ?: zcoll_identity_check_size(identity, launcher->size);
}

int zcoll_identity_check_size(struct zcoll_identity *identity, const char *what)
{
	if (identity->size > ZCOLL_MAX_LOCAL_RANKS &&
	    identity->extent == ZCOLL_ANY_NODES)
		identity->extent = ZCOLL_MANY_NODES;
	if (identity->size > (identity->extent == ZCOLL_ONE_NODE ?
				      ZCOLL_MAX_LOCAL_RANKS :
				      ZCOLL_MAX_RANKS))
		return zcoll_error(
			-EINVAL,
			"%s=%d: a node holds at most %d ranks, and a job %d",
			what, identity->size, ZCOLL_MAX_LOCAL_RANKS,
			ZCOLL_MAX_RANKS);
	return 0;
}
