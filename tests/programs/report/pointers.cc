/* pointers HOW: dies of one bad pointer, whose name the report is to give. */
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <pthread.h>
#include <stdio.h>
#include <string>
#include <sys/mman.h>
#include <tuple>
#include <vector>

#define KEEP extern "C" __attribute__((noinline, used))

struct Limits {
    long daily, single;
};
struct Account {
    long balance;
    Limits *limits;
    char *owner;
    pthread_mutex_t lock;
    long funds() const
    {
        return balance;
    }
};
struct Person {
    long id;
    Account *account;
};
struct Tagged {
    long tag[3];
};
struct Customer : Tagged, Person {
};
struct Order {
    long amount;
    Customer *customer;
    int (*on_paid)(Order *);
    std::unique_ptr<Account> deposit;
    std::shared_ptr<Limits> shared;
    std::vector<Account *> payers;
    union {
        long number;
        Limits *limits;
        Account *account;
    } either;
};
struct Listener {
    virtual int first()
    {
        return 1;
    }
    virtual int notify() = 0;
};
struct Link {
    Link *next;
};
struct Job {
    long id, priority;
    Link link;
};
struct Connection {
    char buffer[256 << 10];
    int fd;
};

Connection *connections[16];
Account *current;
Link *head;
long counts[8];
volatile long sink;

/* The compiler cannot see what these do, or return. */
template <typename T> T hidden(T value)
{
    asm volatile("" : "+r"(value)::"memory");
    return value;
}
KEEP void pause_briefly()
{
    sink = getenv("NOTHING") != nullptr;
}
KEEP Account *find_account(long id)
{
    return hidden<Account *>(nullptr);
}

KEEP bool chain(const Order *order)
{
    return order->amount <= order->customer->account->limits->single;
}
KEEP void store(Order *order)
{
    order->customer->account->balance = 7;
}
KEEP long unique(const Order &order)
{
    return order.deposit->limits->daily;
}
KEEP long shared(const Order *order)
{
    return order->shared->single;
}
KEEP long element(const Order *order, size_t i)
{
    return order->payers[i]->balance;
}
KEEP long last(const Order *order)
{
    return order->payers.back()->balance;
}
KEEP long in_tuple(const std::tuple<Account *, Account *> &both)
{
    return std::get<1>(both)->balance;
}
KEEP long inlined(const Order *order)
{
    return order->customer->account->funds();
}
static inline __attribute__((always_inline)) long limit_of(const Person *person)
{
    const Account *account = hidden(person->account);
    return account->limits->daily;
}
KEEP long inner(const Order *order)
{
    return limit_of(order->customer) + 1;
}
KEEP long spilled(Order *order)
{
#ifdef __x86_64__
    asm volatile("" ::
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",
                       "r13", "r14", "r15");
#endif
    pause_briefly();
    return order->customer->account->balance;
}
KEEP size_t size(const std::vector<Account *> *numbers)
{
    return numbers->size();
}
KEEP long global()
{
    return current->limits->daily;
}
KEEP long result(long id)
{
    return find_account(id)->balance + 1;
}
KEEP long in_union(const Order *order)
{
    return order->either.limits->single;
}
KEEP int far(int i)
{
    return connections[i]->fd;
}
KEEP int far_alone(const Connection *connection)
{
    return connection->fd;
}
KEEP long container()
{
    return ((Job *)((char *)head - offsetof(Job, link)))->id;
}
KEEP long wild_index(const long *values, long i)
{
    return values[i];
}
KEEP long global_index(long i)
{
    return counts[i];
}
KEEP size_t length(const Account *account)
{
    return strlen(account->owner) + 1;
}
KEEP void copy(Account *to, const Account *from, size_t size)
{
    memcpy(to->owner, from->owner, size);
    sink = 1;
}
KEEP int lock(Person *person)
{
    return pthread_mutex_lock(&person->account->lock) + 1;
}
KEEP int print(const Account *account)
{
    return puts(account->owner) + 1;
}
KEEP int callback(Order *order)
{
    return order->on_paid(order) + 1;
}
KEEP int jumps_on(Order *order)
{
    return order->on_paid(order);
}
KEEP int relayed(int (*relay)(Order *), Order *order)
{
    return relay(order) + 1;
}
KEEP int method(Listener *listener)
{
    return listener->notify() + 1;
}
/* The member is changed between its load and the use of what was loaded. */
KEEP long replaced(Person *person, Account *other)
{
    Account *volatile *slot = &person->account;
    return *(volatile long *)((uintptr_t)({
        Account *old = *slot;
        *slot = other;
        old;
    }));
}
/* Two paths lead to the access, with different pointers. */
KEEP long joined(const Order *order, bool first)
{
    return *(first ? (pause_briefly(), &order->customer->account->balance)
                   : &order->deposit.get()->balance);
}

static void pass_on(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

int main(int argc, char **argv)
{
    std::string how = argv[argc - 1];
    if (size_t dash = how.find("-passed-on"); dash != how.npos) {
        how.resize(dash);
        signal(SIGSEGV, pass_on);
    }
    static char name[64] = "a name";
    Order *order = hidden(new Order{1, new Customer()});
    Account *account = hidden(new Account()), *named = hidden(new Account{0, nullptr, name});
    order->payers.resize(4);
    const char *request = "GET /index.html";
    auto is = [&](const char *name) { return how == name; };
    if (is("text"))
        memcpy(&order->customer->account, request, 8);
    if (is("wild"))
        order->customer->account = (Account *)0x7e0000001000;
    if (is("callback-text"))
        memcpy(&order->on_paid, request, 8);
    if (is("length-wild"))
        account->owner = (char *)0x7e0000001000;
    if (is("length-overrun")) {
        char *pages = (char *)mmap(nullptr, 3 << 12, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(pages, 'x', 2 << 12);
        munmap(pages + (2 << 12), 1 << 12);
        account->owner = pages;
    }
    sink = is("chain") || is("text") || is("wild") ? chain(order)
           : is("store")                           ? (store(order), 0)
           : is("unique")                          ? unique(*order)
           : is("shared")                          ? shared(order)
           : is("element")                         ? element(order, hidden(2))
           : is("last")                            ? last(order)
           : is("tuple")                           ? in_tuple({account, hidden<Account *>(nullptr)})
           : is("inlined")                         ? inlined(order)
           : is("inner")                           ? inner(order)
           : is("spilled")                         ? spilled(order)
           : is("size")                            ? size(hidden<std::vector<Account *> *>(nullptr))
           : is("global")                          ? (hidden(&current), global())
           : is("result")                          ? result(hidden(3))
           : is("union")                           ? in_union(order)
           : is("far")                             ? (hidden(&connections), far(hidden(1)))
           : is("far-alone")                       ? far_alone(hidden<Connection *>(nullptr))
           : is("container")                       ? (hidden(&head), container())
           : is("index")                           ? wild_index(&order->amount, hidden(1L << 36))
           : is("global-index")        ? (hidden(&counts), global_index(hidden(1L << 36)))
           : how.find("length") == 0   ? length(account)
           : is("copy-from")           ? (copy(named, account, hidden(48)), 0)
           : is("copy-to")             ? (copy(account, named, hidden(48)), 0)
           : is("lock")                ? lock(order->customer)
           : is("print")               ? print(account)
           : how.find("callback") == 0 ? callback(order)
           : is("relayed")             ? relayed(hidden(jumps_on), order)
           : is("method")              ? method(hidden<Listener *>(nullptr))
           : is("method-text")         ? method(hidden((Listener *)strdup(request)))
           : is("replaced")            ? replaced(order->customer, account)
                                       : joined(order, hidden(true));
}
