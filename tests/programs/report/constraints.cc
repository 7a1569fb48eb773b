// Each function on the stack has a symbol in the forms that clang 18 introduced.
#include <concepts>
#include <type_traits>

#define KEEP __attribute__((noinline, disable_tail_calls))

namespace shop
{

struct Table {
    int *volatile rows;

    template <class Key, std::enable_if_t<std::is_integral_v<Key>, int> = 0> KEEP int find(Key key)
    {
        return rows[key];
    }

    template <std::integral Key> KEEP int operator[](Key key)
    {
        return find(key);
    }
};

template <class Value> struct Cursor {
    Value value;

    template <class Rows>
    requires requires(Rows rows)
    {
        {
            rows[1]
            } -> std::convertible_to<Value>;
    }
    KEEP Cursor(Rows &rows) : value(rows[1])
    {
    }
};

template <class Tag> struct Task {
    static KEEP int run(Table &table)
    {
        return Cursor<int>(table).value;
    }
};

template <auto extra, std::same_as<Table> Rows> KEEP int visit(Rows &rows)
{
    struct Local {
    };
    return Task<Local>::run(rows) + extra;
}

} // namespace shop

int main()
{
    shop::Table empty{};
    return shop::visit<3>(empty) + 1;
}
