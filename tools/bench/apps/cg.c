// SPDX-License-Identifier: MIT
/*
 * Solves Poisson's equation by conjugate gradients, with a seven-point stencil.
 * Each rank has a cube of 8,000 unknowns, and the cubes form a column. An
 * iteration exchanges faces by the host's send and receive, and makes two
 * allreduces of one double. The right-hand side comes from a known solution.
 */
#include <math.h>
#include <string.h>

#include "app.h"

#define EDGE 20
/* A vector has a border: zeros at the sides, and the neighbours' faces at the ends. */
#define ROW (EDGE + 2)
#define PLANE (ROW * ROW)
#define CELLS (PLANE * ROW)
#define FIRST PLANE
#define END (CELLS - PLANE)
#define LANES 16
#define MAX_ITERATIONS 1000
#define TOLERANCE 1e-9

_Static_assert((END - FIRST) % LANES == 0, "dot() has no loop for the rest");

static double solution[CELLS], b[CELLS], x[CELLS], r[CELLS], p[CELLS], q[CELLS];
static int below, above;

static void exchange_faces(double *v)
{
	MPI_Sendrecv(&v[END - PLANE], PLANE, MPI_DOUBLE, above, 0, v, PLANE,
		     MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(&v[FIRST], PLANE, MPI_DOUBLE, below, 0, &v[END], PLANE,
		     MPI_DOUBLE, above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

WIDE_VECTORS static void apply(double *restrict out, double *v)
{
	exchange_faces(v);
	for (int z = 1; z <= EDGE; z++) {
		for (int y = 1; y <= EDGE; y++) {
			int row = z * PLANE + y * ROW;

			for (int i = row + 1; i <= row + EDGE; i++)
				out[i] = 6 * v[i] - v[i - 1] - v[i + 1] -
					 v[i - ROW] - v[i + ROW] -
					 v[i - PLANE] - v[i + PLANE];
		}
	}
}

WIDE_VECTORS static double dot(const double *u, const double *v)
{
	double lanes[LANES] = { 0 }, own = 0, all;

	for (int i = FIRST; i < END; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] += u[i + lane] * v[i + lane];
	for (int lane = 0; lane < LANES; lane++)
		own += lanes[lane];
	app_allreduce_sum(&own, &all, 1, MPI_DOUBLE);
	return all;
}

WIDE_VECTORS static void solve(void)
{
	double rho, goal;

	memset(x, 0, sizeof(x));
	memcpy(r, b, sizeof(r));
	memcpy(p, b, sizeof(p));
	rho = dot(r, r);
	goal = rho * TOLERANCE * TOLERANCE;
	for (int n = 0; rho > goal && n < MAX_ITERATIONS; n++) {
		double last = rho, alpha, beta;

		apply(q, p);
		alpha = rho / dot(p, q);
		for (int i = FIRST; i < END; i++) {
			x[i] += alpha * p[i];
			r[i] -= alpha * q[i];
		}
		rho = dot(r, r);
		beta = rho / last;
		for (int i = FIRST; i < END; i++)
			p[i] = r[i] + beta * p[i];
	}
}

static bool is_right(void)
{
	for (int i = FIRST; i < END; i++)
		if (!(fabs(x[i] - solution[i]) < 1e-5))
			return false;
	return true;
}

static const char *set_up(int rank, int ranks)
{
	below = rank ? rank - 1 : MPI_PROC_NULL;
	above = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
	for (int i = FIRST; i < END; i++) {
		int column = i % ROW, row = i / ROW % ROW;

		if (column >= 1 && column <= EDGE && row >= 1 && row <= EDGE)
			solution[i] = noise((uint64_t)rank << 32 | i);
	}
	apply(b, solution);
	return NULL;
}

const struct app cg_app = { "cg", set_up, solve, is_right };
