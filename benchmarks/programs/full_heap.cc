// full_heap SHAPE BLOCKS: fills the heap with that many blocks, and aborts.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

struct Order {
    virtual ~Order()
    {
    }
    long id, price;
    std::string note;
    Order *related;
};

struct Node {
    Node *next;
    long value;
};

static std::map<long, Order *> books[4];
static Node *list;

// Three blocks for each order. One order in ten is leaked, and one in ten is deleted.
static void take_orders(std::map<long, Order *> &book, long count, unsigned seed)
{
    std::mt19937_64 chance(seed);
    std::vector<Order *> doomed;
    Order *last = nullptr;
    for (long i = 0; i < count; i++) {
        Order *order = new Order;
        order->id = i;
        order->price = chance() % 100000;
        order->note = "customer " + std::to_string(chance() % 1000000);
        order->note.resize(20 + chance() % 100, '.');
        order->related = last;
        if (i % 10 == 0)
            doomed.push_back(order);
        else if (i % 10 != 1)
            book.emplace_hint(book.end(), i, last = order);
    }
    for (Order *order : doomed)
        delete order;
}

int main(int argc, char **argv)
{
    std::string shape = argv[1];
    long blocks = atol(argv[2]);
    if (shape == "orders") {
        std::vector<std::thread> threads;
        for (unsigned i = 1; i < 4; i++)
            threads.emplace_back(take_orders, std::ref(books[i]), blocks * 10 / 26 / 4, i);
        take_orders(books[0], blocks * 10 / 26 / 4, 0);
        for (std::thread &thread : threads)
            thread.join();
    } else { // the smallest blocks there are, in a list that is in order or shuffled
        std::vector<Node *> nodes(blocks);
        for (Node *&node : nodes)
            node = new Node;
        if (shape == "shuffled")
            std::shuffle(nodes.begin(), nodes.end(), std::mt19937_64(1));
        for (Node *node : nodes)
            list = new (node) Node{list, list ? list->value + 1 : 0};
    }
    asm volatile("" ::"r"(list));
    abort();
}
