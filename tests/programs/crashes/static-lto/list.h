struct node {
    struct node *next;
};
struct list {
    struct node *tail;
};

void t_append(struct list *list, struct node *node);
