// Loops in templates that are inlined into main, and that time themselves.
#include <cstdlib>
#include <vector>

#include "stopwatch.h"

template <typename Step>
[[gnu::always_inline]] inline double iterate(double value, long times, Step step)
{
    START(__LINE__ + 1);
    for (long i = 0; i < times; i++)
        value = step(value);
    STOP(__LINE__ - 2);
    return value;
}

struct Grid {
    std::vector<double> cells = std::vector<double>(2000, 1.0);

    [[gnu::always_inline]] void smooth(int sweeps)
    {
        START(__LINE__ + 1);
        for (int sweep = 0; sweep < sweeps; sweep++)
            for (std::size_t i = 1; i < cells.size(); i++)
                cells[i] = (cells[i] + cells[i - 1]) * 0.5;
        STOP(__LINE__ - 3);
    }
};

int main(int, char **argv)
{
    Grid grid;
    while (NOW < std::atof(argv[1])) {
        grid.smooth(5000);
        grid.cells[0] = iterate(grid.cells[9], 9000000, [](double x) { return 1 / (x + 2); });
    }
    print_times();
}
