/* One pass over an archive, a package or an image, which takes out its ELF files. They are named by
 * number, so nothing is ever written to a path that an archive names. */
#pragma once

#include "archive/file_tree.h"

/* Zeroed, it is empty. */
typedef struct {
    FileTree tree; /* with a root for each image, and for each package inside an archive */
    VEC(Blob *) blobs;
} Extraction;

/* `source` is an archive, or the directory of an OCI layout. The files go into `folder`. */
MUST_USE bool extract(int source, int folder, Progress *progress, Extraction *extraction,
                      Error *error);
void extraction_free(Extraction *extraction);

typedef struct {
    char text[24];
} BlobName;
BlobName blob_name(uint64_t number);
