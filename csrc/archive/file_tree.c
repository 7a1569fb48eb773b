#include "archive/file_tree.h"

#include <limits.h>
#include <string.h>

enum { LINKS_MAX = 40, NODES_MAX = 2 * ARCHIVE_MEMBERS_MAX };

static const char WHITEOUT[] = ".wh.", OPAQUE[] = ".wh..wh..opq";

static uint64_t key_in(const Node *folder, const char *name, size_t length)
{
    return hash_bytes(hash_word(0, folder->scope), name, length);
}

static Node *child_of(const FileTree *tree, const Node *folder, const char *name, size_t length)
{
    return map_get(&tree->children, key_in(folder, name, length));
}

static Node *add_node(FileTree *tree, Node *parent, MemberKind kind, const char *name,
                      size_t length, Error *error)
{
    if (tree->nodes.count == NODES_MAX) {
        error_set(error, ERROR_DAMAGED,
                  "has over %d files and folders in all its images, the limit; save fewer images",
                  NODES_MAX);
        return NULL;
    }
    Node *node = arena_alloc(&tree->arena, sizeof *node);
    const char *copy = name[length] ? arena_strndup(&tree->arena, name, length) : name;
    if (!node || !copy || !VEC_PUSH(&tree->nodes, node) ||
        (parent && !map_put(&tree->children, key_in(parent, name, length), node))) {
        fail_memory(error);
        return NULL;
    }
    *node = (Node){kind, copy, .parent = parent, .scope = ++tree->scopes};
    return node;
}

Node *file_tree_add_root(FileTree *tree, const char *name, Error *error)
{
    return add_node(tree, NULL, MEMBER_FOLDER, name, strlen(name), error);
}

static Node *root_of(const Node *node)
{
    while (node->parent)
        node = node->parent;
    return (Node *)node;
}

static Node *walk(const FileTree *tree, const Node *from, const char *path, const char *end,
                  int *links);

static Node *follow(const FileTree *tree, const Node *node, int *links)
{
    if (!node || node->kind != MEMBER_SYMLINK)
        return (Node *)node;
    const char *target = node->target;
    return *target && ++*links <= LINKS_MAX
               ? walk(tree, *target == '/' ? root_of(node) : node->parent, target,
                      strchr(target, 0), links)
               : NULL;
}

static Node *walk(const FileTree *tree, const Node *from, const char *path, const char *end,
                  int *links)
{
    for (size_t length; from && (path += strspn(path, "/")) < end; path += length) {
        length = strcspn(path, "/");
        if (from->kind != MEMBER_FOLDER)
            return NULL;
        if (length == 2 && starts_with(path, ".."))
            from = from->parent ?: from;
        else if (length > 1 || *path != '.')
            from = follow(tree, child_of(tree, from, path, length), links);
    }
    return (Node *)from;
}

const Node *file_tree_find(const FileTree *tree, const Node *root, const char *path)
{
    return walk(tree, root, path, strchr(path, 0), &(int){0});
}

const Node *file_tree_follow(const FileTree *tree, const Node *node)
{
    return follow(tree, node, &(int){0});
}

const Node *file_tree_path_of(const FileTree *tree, const Node *node, Text *path)
{
    if (!node->parent)
        return node;
    const Node *root = child_of(tree, node->parent, node->name, strlen(node->name)) == node
                           ? file_tree_path_of(tree, node->parent, path)
                           : NULL;
    if (root) {
        text_add(path, node->parent->parent ? "/" : "");
        text_add(path, node->name);
    }
    return root;
}

/* The folder that holds `name`, which is created where it is missing. */
static Node *make_parent(FileTree *tree, Node *folder, const char *name, Error *error)
{
    for (const char *end; folder && (end = strchr(name, '/')); name = end + 1) {
        Node *next = walk(tree, folder, name, end, &(int){0});
        folder = next && next->kind == MEMBER_FOLDER
                     ? next
                     : add_node(tree, folder, MEMBER_FOLDER, name, (size_t)(end - name), error);
    }
    return folder;
}

static size_t depth_of(const Node *node)
{
    size_t depth = 0;
    while ((node = node->parent))
        depth++;
    return depth;
}

/* A hard link to a symbolic link is one too, so the last link is not followed. */
static const Node *link_source(const FileTree *tree, const Node *root, const char *path)
{
    const char *name = base_name(path);
    const Node *folder = walk(tree, root, path, name, &(int){0});
    return folder ? child_of(tree, folder, name, strlen(name)) : NULL;
}

static bool add_entry(FileTree *tree, Node *root, const TreeEntry *entry, Error *error)
{
    const char *name = base_name(entry->name);
    if (strlen(entry->name) >= PATH_MAX || strlen(entry->target) >= PATH_MAX)
        return true; /* no process could have opened it */
    const Node *source =
        entry->kind == MEMBER_HARD_LINK ? link_source(tree, root, entry->target) : NULL;
    Node *folder = make_parent(tree, root, entry->name, error);
    if (!folder)
        return false;
    if (depth_of(folder) > PATH_MAX / 2) /* links into deep folders add up */
        return FAIL(error, ERROR_DAMAGED, "has folders over %d deep, the limit; unpack it with tar",
                    PATH_MAX / 2);
    const Node *there = child_of(tree, folder, name, strlen(name));
    if (!*name || (there && there->kind == MEMBER_FOLDER && entry->kind == MEMBER_FOLDER))
        return true;
    MemberKind kind = entry->kind != MEMBER_HARD_LINK            ? entry->kind
                      : source && source->kind == MEMBER_SYMLINK ? MEMBER_SYMLINK
                                                                 : MEMBER_FILE;
    Node *node = add_node(tree, folder, kind, name, strlen(name), error);
    if (!node)
        return false;
    node->target = source ? source->target : entry->target;
    if (kind != MEMBER_FILE)
        return true;
    node->content =
        source && source->content ? source->content : arena_alloc(&tree->arena, sizeof(Blob *));
    if (node->content && entry->blob) /* cpio has the content with the last of a file's links */
        *node->content = entry->blob;
    return node->content || fail_memory(error);
}

static void white_out(FileTree *tree, Node *root, const char *path)
{
    const char *name = base_name(path), *hidden = name + strlen(WHITEOUT);
    Node *folder = walk(tree, root, path, name, &(int){0});
    if (folder && same_text(name, OPAQUE))
        folder->scope = ++tree->scopes;
    else if (folder)
        map_remove(&tree->children, key_in(folder, hidden, strlen(hidden)));
}

/* Takes out what the layer replaces with a folder. Otherwise `lib/.wh..wh..opq` would empty
 * /usr/lib where an earlier layer has the link /lib. */
static void make_way_for_folder(FileTree *tree, Node *root, const char *path)
{
    const Node *there = link_source(tree, root, path);
    if (there && there->kind != MEMBER_FOLDER)
        map_remove(&tree->children, key_in(there->parent, there->name, strlen(there->name)));
}

bool file_tree_apply(FileTree *tree, Node *root, const TreeEntries *entries, bool is_layer,
                     Error *error)
{
    /* Whiteouts go first, since they hide only what earlier layers have. */
    VEC_EACH (entry, is_layer ? entries : &(TreeEntries){0}) {
        if (starts_with(base_name(entry->name), WHITEOUT))
            white_out(tree, root, entry->name);
        else if (entry->kind == MEMBER_FOLDER)
            make_way_for_folder(tree, root, entry->name);
    }
    VEC_EACH (entry, entries) {
        bool is_whiteout = is_layer && starts_with(base_name(entry->name), WHITEOUT);
        if (!is_whiteout && !add_entry(tree, root, entry, error))
            return false;
    }
    return true;
}

void file_tree_free(FileTree *tree)
{
    map_free(&tree->children);
    VEC_FREE(&tree->nodes);
    arena_free(&tree->arena);
}
