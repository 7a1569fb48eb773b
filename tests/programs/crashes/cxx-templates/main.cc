#include <functional>
#include <utility>

#include "corpus.h"

namespace grid
{

template <typename T> struct Cell {
    T value;
    void t_set(T next)
    {
        value = next; // CRASH
    }
};

template <typename T, int N> struct Row {
    Cell<T> *cells[N];
    template <typename Visit> NOINLINE void t_each(Visit visit) const
    {
        STALE(256);
        for (Cell<T> *cell : cells)
            visit(*cell);
    }
};

namespace
{
NOINLINE void t_dispatch(const std::function<void(std::pair<int, long>)> &action)
{
    x_warm_up();
    action({1, 2});
    NO_TAIL_CALL();
}
} // namespace

NOINLINE void t_reset(const Row<long, 2> &row)
{
    t_dispatch([&row](std::pair<int, long> seed) {
        row.t_each([seed](Cell<long> &cell) { cell.t_set(seed.second); });
    });
}

} // namespace grid

int main()
{
    grid::Cell<long> cell{};
    grid::Row<long, 2> row{{&cell, nullptr}};
    KEEP(&row);
    grid::t_reset(row);
    return 0;
}
