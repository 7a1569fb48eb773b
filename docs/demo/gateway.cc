// A service whose memory grows in two ways. It leaks each request that fails, and it never removes
// a session from its list.
#include <unistd.h>
#include <vector>

struct Request {
    virtual ~Request() = default;
    int status = 0;
    char path[240] = "/checkout";
};

struct Session {
    virtual ~Session() = default;
    char user[64] = "guest";
};

std::vector<Session *> sessions;

[[gnu::noinline]] bool forward(Request *request, int number)
{
    request->status = number % 4 ? 200 : 503;
    return request->status == 200;
}

int main()
{
    for (int number = 0; number < 20000; number++) {
        sessions.push_back(new Session);
        Request *request = new Request;
        if (!forward(request, number))
            continue;
        delete request;
    }
    pause();
}
