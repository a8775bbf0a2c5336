/* What the parts of the plain MPI program share. gpuferry only stands in for cudaMalloc and cudaMemcpy. */
#ifndef PLAIN_H
#define PLAIN_H

#include <gpuferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_MPI_4_CALLS
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { N = 6000, STALE = -7, MOST_RANKS = 8 };
#define WORLD MPI_COMM_WORLD
#define EXPECT(condition) expect(condition, #condition, __LINE__)

extern int rank, ranks, next, previous;
extern gpuferry_memory kind;
extern int *out, *in;      /* N ints each, of that kind */
extern MPI_Datatype evens; /* every other one of N ints */

void expect(int condition, const char* text, int line);
int* allocate(void);
int value(int of_rank, int round, int index);
int int_at(const int* address);

/* Gives `mine` this rank's values of the round, and makes `theirs` stale. */
void fill(int* mine, int* theirs, int round);

/* Whether `theirs` holds the even elements of that rank, or of the previous one, and nothing else. */
int has_evens_of(int of_rank, const int* theirs, int round);
int has_evens(const int* theirs, int round);

void files(void);
void one_sided(void);
void partitioned(void);
void external_packing(void);
void error_handlers(void);

#ifdef __cplusplus
}
#endif

#endif
