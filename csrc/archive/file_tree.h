/* A file system in memory, made of archives' members. Its links never lead out of it. */
#pragma once

#include "archive/reader.h"
#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "io/elf_headers.h"

/* An ELF file's content, in a file that is named by `number`. */
typedef struct {
    uint64_t number, size;
    BuildId build_id;
    const char *path; /* of that file, once it is in the cache */
} Blob;

typedef struct {
    MemberKind kind;
    const char *name, *target;
    const Blob *blob; /* NULL for a file that is not ELF */
} TreeEntry;
typedef VEC(TreeEntry) TreeEntries;

typedef struct Node {
    MemberKind kind; /* never a hard link: that is a second node with the same `content` */
    const char *name, *target;
    const Blob **content;
    struct Node *parent;
    uint64_t scope; /* of a folder: part of its children's keys, so a new one empties it */
} Node;

/* Zeroed, it is empty. It may have several roots. */
typedef struct {
    Arena arena;
    Map children;
    VEC(Node *) nodes; /* in order of creation, with those that were removed */
    uint64_t scopes;
} FileTree;

Node *file_tree_add_root(FileTree *tree, const char *name, Error *error);
/* Adds entries as `tar -x` would. In a layer, `.wh.NAME` removes NAME, and `.wh..wh..opq` all that
 * earlier layers have in its folder. The entries' strings must outlive the tree. */
MUST_USE bool file_tree_apply(FileTree *tree, Node *root, const TreeEntries *entries, bool is_layer,
                              Error *error);
void file_tree_free(FileTree *tree);

/* Follows links, also the last one. NULL if nothing is there. */
const Node *file_tree_find(const FileTree *tree, const Node *root, const char *path);
/* What a link leads to; any other node is returned as it is. */
const Node *file_tree_follow(const FileTree *tree, const Node *node);
/* The root that has this node, or NULL if it was removed. Appends its path there to `path`. */
const Node *file_tree_path_of(const FileTree *tree, const Node *node, Text *path);

static inline const Blob *blob_of(const Node *node)
{
    return node && node->content ? *node->content : NULL;
}
