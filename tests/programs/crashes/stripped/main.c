#include <string.h>

#include "corpus.h"

struct message {
    char *header;
    char *body;
    size_t size;
};

static const char text[256] = "hello";

NOINLINE void t_copy_header(struct message *message)
{
    STALE(128);
    memcpy(message->header, text, message->size); /* CRASH header */
    NO_TAIL_CALL();
}

NOINLINE void t_copy_body(struct message *message)
{
    STALE(128);
    memcpy(message->body, text, message->size); /* CRASH body */
    NO_TAIL_CALL();
}

NOINLINE void t_compose(const char *part)
{
    x_warm_up();
    struct message message = {NULL, NULL, 100};
    KEEP(&message);
    if (strcmp(part, "header") == 0)
        t_copy_header(&message);
    else
        t_copy_body(&message);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    t_compose(argv[argc - 1]);
    return 0;
}
