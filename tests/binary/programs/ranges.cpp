// Loops over containers and iterators, lambdas defined above their loop, and OpenMP.
#include <list>
#include <map>
#include <string>
#include <vector>

void consume(long value);

long tally(const std::map<int, long> &counts)
{
    long total = 0;
    for (const auto &[key, count] : counts) { // LOOP depth=1
        total += key * count;
    }
    return total;
}

long longest(const std::list<std::string> &words)
{
    long best = 0;
    for (auto it = words.begin(); it != words.end(); ++it) { // LOOP depth=1
        if (long(it->size()) > best)
            best = it->size();
    }
    return best;
}

struct Reader {
    const long *at, *end;
    bool next(long &value)
    {
        if (at == end)
            return false;
        value = *at++;
        return true;
    }
};

long read_out(Reader reader)
{
    long value, total = 0;
    while (reader.next(value)) { // LOOP depth=1
        total = total * 7 + value;
    }
    return total;
}

void with_helper(std::vector<double> &v, double limit)
{
    auto clamp = [&](double x) {
        double y = x * x;
        return y > limit ? limit : y;
    };
    for (std::size_t i = 1; i < v.size(); ++i) { // LOOP depth=1
        v[i] = clamp(v[i]) + v[i - 1];
    }
}

void until_empty(std::vector<long> &stack)
{
    while (!stack.empty()) { // LOOP depth=1
        long top = stack.back();
        stack.pop_back();
        consume(top);
    }
}

void scale_rows(std::vector<std::vector<double>> &rows, double factor)
{
    const long count = rows.size();
#pragma omp parallel for schedule(static, 2)
    for (long r = 0; r < count; ++r) { // LOOP depth=1
        consume(r);
        for (double &x : rows[r]) // LOOP depth=2
            x *= factor;
    }
}

void orphaned(long n, double *x)
{
#pragma omp for schedule(guided)
    for (long i = 0; i < n; ++i) { // LOOP depth=1
        x[i] += 1;
        consume(i);
    }
}

float dot(int n, const float *x, const float *y)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < n; ++i) // LOOP depth=1
        sum += x[i] * y[i];
    return sum;
}

void braces_below(long n, double *x, double *y)
{
#pragma omp parallel for firstprivate(n)
    for (long i = 0; i < n; ++i) // LOOP depth=1
    {
        double half = x[i] / 2;
        y[i] += half;
    }
#pragma omp parallel
    {
#pragma omp for nowait
        for (long i = 0; i < n; ++i) // LOOP depth=1
            x[i] = y[i] * y[i];
#pragma omp for \
    schedule(static)
        for (long i = 0; i < n; ++i) { // LOOP depth=1

            consume(i);
            y[i] = 0;
        }
    }
}
