// bugs WAY: one misuse of the heap. It prints the address of the block that it harms.
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Listener {
    virtual ~Listener()
    {
    }
    virtual void notify()
    {
        seen++;
    }
    long seen = 0;
};

struct Header : Listener {
    char name[24];
};

struct Session : Listener {
    char name[48];
    Session *peer = nullptr;
};

struct Leak : Listener {
    std::string text = std::string(100, 'x');
    std::shared_ptr<Leak> partner;
};

std::vector<Listener *> listeners;
std::shared_ptr<Header> shared[10];
void *volatile kept;

template <class T> static T *hidden(T *pointer)
{
    asm volatile("" : "+r"(pointer)::"memory");
    return pointer;
}

template <class T> static T *harmed(T *block)
{
    char line[32];
    return write(1, line, snprintf(line, sizeof line, "%p\n", (void *)block)) ? block : nullptr;
}

static char *block_of(size_t size)
{
    return hidden((char *)malloc(size));
}

static void release(void *block)
{
    free(hidden(block));
}

__attribute__((noinline)) void notify(Listener *listener)
{
    listener->notify();
    asm volatile("");
}

__attribute__((noinline)) void greet_peer(Session *session)
{
    session->peer->seen = session->seen;
}

static void overrun(void *block, size_t excess, int byte)
{
    memset(hidden((char *)block) + sizeof(void *), byte,
           malloc_usable_size(block) - sizeof(void *) + excess);
}

static void free_twice(size_t size, int fillers)
{
    char *others[32], *block = harmed(block_of(size));
    for (int i = 0; i < fillers; i++)
        others[i] = block_of(size);
    kept = block_of(size);
    for (int i = 0; i < fillers; i++)
        release(others[i]);
    release(block);
    release(block);
}

struct Node {
    Node *next;
    char rest[200];
};

__attribute__((noinline)) void free_all(Node *head)
{
    for (Node *node = head; node; node = hidden(node)->next)
        free(node);
}

__attribute__((noinline)) static void leak()
{
    for (int i = 0; i < 300; i++)
        listeners.push_back(new Session);
    for (int i = 0; i < 500; i++) {
        std::shared_ptr<Leak> first(new Leak), second(new Leak);
        first->partner = second;
        second->partner = first;
    }
    for (auto &each : shared)
        each = std::make_shared<Header>();
    kept = memset(malloc(3 << 20), 1, 3 << 20);
}

int main(int argc, char **argv)
{
    std::string way = argv[1];
    size_t ballast = argc > 2 ? atol(argv[2]) : 0;
    listeners.reserve(ballast + 1000);
    while (ballast--)
        listeners.push_back(new Session);
    Header *header = hidden(new Header);
    Session *session = hidden(new Session);
    for (int i = 0; i < 40; i++)
        listeners.push_back(new Session);
    if (way == "use-after-free") {
        delete hidden((Listener *)listeners.back());
        delete hidden(harmed(session));
        notify(session);
    } else if (way == "use-after-large-free") {
        Listener *large = harmed(new (block_of(3000)) Listener);
        kept = block_of(3000);
        release(large);
        *(void **)hidden(large) = nullptr;
        notify(large);
    } else if (way == "null-member") {
        greet_peer(hidden(harmed(session)));
    } else if (way == "overrun-call") {
        overrun(header, 16, 'A');
        notify(harmed(session));
    } else if (way == "overrun-free") {
        overrun(header, sizeof(size_t), 'A');
        release(harmed(session));
    } else if (way == "overrun-by-one") {
        overrun(header, 1, 'q');
        harmed(session);
    } else if (way == "overrun-top") {
        char *last = block_of(5000);
        harmed(last + malloc_usable_size(last) + sizeof(size_t));
        overrun(last, 16, 'A');
        kept = block_of(6000);
    } else if (way == "write-after-free") {
        release(listeners.back());
        release(harmed(session));
        *(long *)hidden(session) = 12345;
    } else if (way == "write-after-large-free") {
        char *large = harmed(block_of(3000)), *next = block_of(3000);
        kept = block_of(3000);
        release(large);
        memset(hidden(large), 'A', 16);
        release(next);
    } else if (way == "double-free") {
        free_twice(40, 1);
    } else if (way == "double-free-fast") {
        free_twice(100, 7);
    } else if (way == "double-free-large") {
        free_twice(3000, 0);
    } else if (way == "double-free-merged") {
        char *first = block_of(2000), *second = harmed(block_of(2000));
        kept = block_of(2000);
        release(first);
        release(second);
        release(second);
    } else if (way == "next-of-freed") {
        free_all(harmed(new Node{new Node{}}));
    } else if (way == "erased-iterator") {
        std::map<int, long> numbers{{1, 1}, {2, 2}};
        auto last = std::prev(numbers.end());
        numbers.erase(last);
        harmed(last._M_node);
        kept = &*++last;
    } else if (way == "broken-list") {
        char *first = block_of(200), *second = block_of(200);
        release(first);
        release(second);
        memset(hidden(second), 'A', 8);
        kept = block_of(200);
        kept = block_of(200);
    } else if (way == "free-stack") {
        alignas(16) char local[64] = "";
        release(local + 32);
    } else if (way == "foreign-sbrk") {
        memset(sbrk(8192), 'A', 8192);
        for (int i = 0; i < 5000; i++)
            listeners.push_back(new Session);
    } else if (way == "bad-alloc") {
        kept = new char[hidden(&way)->size() * (SIZE_MAX / 10)];
    } else if (way == "leak") {
        leak();
    }
    kept = kept ?: header;
    abort();
}
