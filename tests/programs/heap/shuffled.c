/* Aborts with two long lists whose nodes are mixed in memory. One of them is leaked. */
#include <stdlib.h>

enum { KEPT = 150000, LEAKED = 50000, NODES = KEPT + LEAKED };

typedef struct Node {
    char *name;
    struct Node *next;
} Node;

static Node *nodes[NODES];
Node *volatile kept;

int main(void)
{
    for (int i = 0; i < NODES; i++) {
        int other = rand() % (i + 1);
        nodes[i] = nodes[other];
        nodes[other] = calloc(1, sizeof(Node));
    }
    /* The leaked list leads into the kept one, but nothing leads back. */
    for (int i = 0; i < NODES; i++) {
        nodes[i]->name = calloc(1, 40);
        nodes[i]->next = i + 1 < NODES ? nodes[i + 1] : NULL;
    }
    kept = nodes[LEAKED];
    for (int i = 0; i < NODES; i++)
        ((Node *volatile *)nodes)[i] = NULL;
    abort();
}
