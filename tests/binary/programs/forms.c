/* Loop forms whose tests are not on their first line, and loops that share a line. */
#include <stddef.h>

extern int poll_device(int id);
extern void consume(long value);

long collatz(unsigned long x)
{
    long steps = 0;
    do { /* LOOP depth=1 */
        x = x & 1 ? 3 * x + 1 : x / 2;
        consume((long)x);
        steps++;
    } while (x > 1);
    return steps;
}

long drain(int id)
{
    long total = 0;
    for (;;) { /* LOOP depth=1 */
        int got = poll_device(id);
        if (got < 0)
            break;
        total += got;
        consume(total);
    }
    return total;
}

long wait_for(int id, int wanted)
{
    long tries = 0;
    while (1) { /* LOOP depth=1 */
        consume(tries);
        if (poll_device(id) == wanted)
            return tries;
        tries++;
    }
}

void serve(int id)
{
    for (;;) { consume(poll_device(id)); /* LOOP depth=1 */
        consume(id);
    }
}

size_t search(const double *v, size_t n, double key)
{
    size_t low = 0, high = n;
    while (low < high) { /* LOOP depth=1 */
        size_t middle = low + (high - low) / 2;
        if (v[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void multiply(int rows, const int *start, const int *column, const double *value,
              const double *x, double *y)
{
    for (int r = 0; r < rows; r++) { /* LOOP depth=1 */
        double sum = 0;
        for (int k = start[r]; /* LOOP depth=2 */ k < start[r + 1]; k++)
            sum += value[k] * x[column[k]];
        y[r] = sum;
    }
}

long skip_some(const long *v, int n)
{
    long total = 0;
    for (int i = 0; i < n; i++) { /* LOOP depth=1 */
        if (v[i] < 0)
            continue;
        if (v[i] == 7)
            break;
        consume(v[i]);
        total += v[i];
    }
    return total;
}

void stencil(int n, int damp, double *restrict out, const double *restrict in)
{
    for (int i = 1; i < n - 1; i++) { /* LOOP depth=1 */
        const double *row = in + (size_t)i * n;
        double *target = out + (size_t)i * n;
        for (int j = 1; j < n - 1; j++) { /* LOOP depth=2 */
            double sum = row[j - 1] + row[j + 1] + row[j - n] + row[j + n];
            if (damp)
                sum *= 0.9;
            target[j] = sum;
        }
    }
}

void retry_each(int n)
{
    for (int id = 0; id < n; id++) { /* LOOP depth=1 */
        int status;
        consume(id);
        do { status = poll_device(id); /* LOOP depth=2 */
            consume(status);
        } while (status == 4);
    }
}

struct node { struct node *next; long weight; };

long heaviest(const struct node *node)
{
    long best = 0;
    while (node) { /* LOOP depth=1 */
        if (node->weight > best)
            best = node->weight;
        node = node->next;
    }
    return best;
}

/* Only the callee's own list of cases bounds this table. */
long unbounded(const unsigned char *code, int n)
{
    long acc = 0;
    for (int pc = 0; pc < n; pc++) { /* LOOP depth=1 */
        switch (code[pc]) {
        case 0: acc += poll_device(1); break;
        case 1: acc *= 5; break;
        case 2: consume(acc); break;
        case 3:
            while (poll_device(pc)) /* LOOP depth=2 */
                acc++;
            break;
        case 4: acc ^= 99; break;
        case 5: consume(-acc); acc = 3; break;
        default: __builtin_unreachable();
        }
    }
    return acc;
}

void side_by_side(int n, int m)
{
    for (int i = 0; i < n; i++) consume(i); for (int j = 0; j < m; j++) poll_device(j); /* LOOP depth=1 */
}

void nest_on_one_line(int n, int m)
{
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) consume(i * j); /* LOOP depth=1 */
}

#define BOTH(n) \
    for (int i = 0; i < n; i++) consume(i); \
    for (int i = 0; i < n; i++) poll_device(i)
#define EACH_CELL(i, j, n) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)

void two_from_a_macro(int n)
{
    BOTH(n); /* LOOP depth=1 */
}

void nest_from_a_macro(int n)
{
    EACH_CELL(i, j, n) /* LOOP depth=1 */
        consume(i ^ j);
}
