/* The communication of a spectral solver: transposes, reductions and broadcasts
 * between short bursts of arithmetic.
 *
 * usage: spectral POINTS_PER_RANK STEPS
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SWEEPS = 12, MODES = 4096, ITERATIONS = 6 };

static double smooth(double *restrict to, const double *restrict from, int count) {
    double sum = 0;
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 0; i < count; i++) {
            to[i] = 0.5 * (to[i] + from[i]);
            sum += to[i];
        }
    return sum;
}

int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int block = atoi(argv[1]) / size, points = block * size, steps = atoi(argv[2]);
    double *field = calloc(points, sizeof *field), *turned = calloc(points, sizeof *field);
    static double spectrum[MODES], total[MODES];

    for (int step = 0; step < steps; step++) {
        MPI_Bcast(total, MODES, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        spectrum[step % MODES] = smooth(field, turned, points);
        MPI_Alltoall(field, block, MPI_DOUBLE, turned, block, MPI_DOUBLE, MPI_COMM_WORLD);
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            double residual = smooth(field, turned, points / 16);
            MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        }
        MPI_Allgather(field, block / 4, MPI_DOUBLE, turned, block / 4, MPI_DOUBLE,
                      MPI_COMM_WORLD);
        smooth(turned, field, points);
        MPI_Allreduce(spectrum, total, MODES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (step % 8 == 0)
            MPI_Reduce(field, turned, points, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
