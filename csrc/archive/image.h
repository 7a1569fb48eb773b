/* The manifests of container images, as `docker save` and the OCI image layout have them. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "base/vec.h"

enum { IMAGES_MAX = 1024, MANIFEST_MAX = 4 << 20 };

typedef struct {
    const char *name; /* its tag and platform, as far as they are known; may be empty */
    Strings layers;   /* their files, lowest first */
} Image;
typedef VEC(Image) Images;

/* Gives the content of a JSON file, or NULL if there is no such file. It stays valid. */
typedef bool ManifestSource(void *context, const char *name, const char **json, Error *error);

/* Finds no images if the files are no image's. Platforms that an index lists without their
 * manifests are left out, as are signatures and attestations. */
MUST_USE bool images_read(ManifestSource *source, void *context, Arena *arena, Images *images,
                          Error *error);
void images_free(Images *images);
