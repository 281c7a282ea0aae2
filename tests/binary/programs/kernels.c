/* Loops whose own test has no line, or the last one. */
#include <math.h>

extern int extent[3];
extern double field[30][30][30], change[30][30][30];

void update(void)
{
#pragma omp for
    for (int i = 1; i < extent[0] - 1; i++) /* LOOP depth=1 */
        for (int j = 1; j < extent[1] - 1; j++) /* LOOP depth=2 */
            for (int k = 1; k < extent[2] - 1; k++) /* LOOP depth=3 */
                field[i][j][k] += change[i][j][k] * field[i][j][k - 1];
}

void forces(int n, const double *x, double *force, double cutoff)
{
#pragma omp parallel for schedule(dynamic, 16)
    for (int i = 0; i < n; i++) { /* LOOP depth=1 */
        double sum = 0;
        for (int j = 0; j < n; j++) { /* LOOP depth=2 */
            double distance = x[i] - x[j];
            if (j == i || distance * distance > cutoff)
                continue;
            sum += 1 / (distance * distance);
        }
        force[i] = sum;
    }
}

double root(double square)
{
    double x = square, step;
    int rounds = 0;
    do { /* LOOP depth=1 */
        step = 0.5 * (square / x - x);
        x += step;
        rounds++;
    } while (fabs(step) > 1e-12 && rounds < 1000);
    return x;
}

void smooth(int n, const double *in, double *out)
{
    for (int i = 1; i < n - 1; i++) /* LOOP depth=1 */
        out[i] = in[i - 1]
               + in[i] * 2
               + in[i + 1];
}
