#include "archive/image.h"

#define JSMN_STATIC
#define JSMN_STRICT
#define JSMN_PARENT_LINKS
#include <jsmn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { INDEX_DEPTH_MAX = 8, MANIFESTS_MAX = 8 * IMAGES_MAX, VALUES_MAX = 1 << 16 };

typedef struct {
    jsmntok_t *tokens; /* first, so that AUTO_FREE applies */
    const char *text;
    int count; /* 0 if it is not JSON */
} Json;

typedef struct {
    ManifestSource *source;
    void *context;
    Arena *arena;
    Images *images;
    size_t manifests;
} Search;

static bool json_parse(const char *text, Json *json, Error *error)
{
    jsmn_parser parser;
    jsmn_init(&parser);
    *json = (Json){NULL, text};
    int count = text ? jsmn_parse(&parser, text, strlen(text), NULL, 0) : 0;
    if (count <= 0 || count > VALUES_MAX)
        return true;
    if (!(json->tokens = allocated(calloc((size_t)count, sizeof *json->tokens))))
        return fail_memory(error);
    jsmn_init(&parser);
    count = jsmn_parse(&parser, text, strlen(text), json->tokens, (unsigned)count);
    json->count = count > 0 ? count : 0;
    return true;
}

/* Values are indices of tokens, and -1 stands for none. */
static bool is_type(const Json *json, int value, jsmntype_t type)
{
    return value >= 0 && value < json->count && json->tokens[value].type == type;
}

/* The element or key of `parent` that follows `previous`. Start with `previous` = `parent`. */
static int next_in(const Json *json, int parent, int previous)
{
    for (int i = previous + 1;
         parent >= 0 && i < json->count && json->tokens[i].start < json->tokens[parent].end; i++) {
        if (json->tokens[i].parent == parent)
            return i;
    }
    return -1;
}

#define EACH_IN(item, json, parent)                                                                \
    for (int item = next_in(json, parent, parent); (item) >= 0;                                    \
         (item) = next_in(json, parent, item))

static int field(const Json *json, int object, const char *name)
{
    EACH_IN(key, json, object)
    {
        const jsmntok_t *token = &json->tokens[key];
        if ((size_t)(token->end - token->start) == strlen(name) &&
            starts_with(json->text + token->start, name))
            return key + 1 < json->count ? key + 1 : -1;
    }
    return -1;
}

/* Never NULL. Names here are ASCII, so the only escape that is undone is `\/`. */
static const char *string_at(const Json *json, int value, Arena *arena)
{
    if (!is_type(json, value, JSMN_STRING))
        return "";
    const jsmntok_t *token = &json->tokens[value];
    char *copy = arena_strndup(arena, json->text + token->start,
                               min_u64((size_t)(token->end - token->start), NAME_MAX));
    char *to = copy;
    for (const char *from = copy; from && (*to = *from); from++)
        to += !starts_with(from, "\\/");
    return copy ?: "";
}

static const char *string_in(const Json *json, int object, const char *name, Arena *arena)
{
    return string_at(json, field(json, object, name), arena);
}

static bool fail_manifest(const char *name, Error *error)
{
    return FAIL(error, ERROR_DAMAGED, "is an image whose %.100s is damaged; save the image again",
                name);
}

static Image *add_image(Search *search, const char *name, Error *error)
{
    if (search->images->count == IMAGES_MAX)
        error_set(error, ERROR_DAMAGED, "has over %d images, the limit; save fewer images",
                  IMAGES_MAX);
    else if (VEC_PUSH(search->images, (Image){name}))
        return VEC_LAST(search->images);
    else
        fail_memory(error);
    return NULL;
}

/* The file of a descriptor. A digest that is no plain word, such as `../x`, gives one that no
 * layout has. */
static const char *file_of(const Json *json, int descriptor, Arena *arena)
{
    char algorithm[16], hex[129];
    bool is_valid = sscanf(string_in(json, descriptor, "digest", arena), "%15[a-z0-9]:%128[a-f0-9]",
                           algorithm, hex) == 2;
    return (is_valid ? arena_printf(arena, "blobs/%s/%s", algorithm, hex) : NULL) ?: "blobs/?";
}

static const char *name_of(const Json *json, int descriptor, const char *outer, Arena *arena)
{
    int notes = field(json, descriptor, "annotations"),
        platform = field(json, descriptor, "platform");
    const char *tag = string_in(json, notes, "org.opencontainers.image.ref.name", arena);
    const char *processor = string_in(json, platform, "architecture", arena);
    tag = *outer ? outer : tag;
    return arena_printf(arena, "%.200s%s%s", tag, *tag && *processor ? "-" : "", processor) ?: "";
}

static bool add_manifest(Search *search, const Json *json, const char *name, Error *error)
{
    Image *image = NULL;
    int layers = field(json, 0, "layers");
    EACH_IN(layer, json, layers)
    {
        /* An attestation's "layers" are JSON documents. */
        if (!strstr(string_in(json, layer, "mediaType", search->arena), "tar"))
            continue;
        if (!image && !(image = add_image(search, name, error)))
            return false;
        if (!VEC_PUSH(&image->layers, file_of(json, layer, search->arena)))
            return fail_memory(error);
    }
    return true;
}

/* `file` is an index or a manifest. */
static bool read_oci(Search *search, const char *file, const char *name, int depth, Error *error)
{
    const char *text;
    AUTO_FREE Json json = {0};
    if (depth > INDEX_DEPTH_MAX || ++search->manifests > MANIFESTS_MAX)
        return fail_manifest("index", error);
    if (!search->source(search->context, file, &text, error) || !json_parse(text, &json, error))
        return false;
    if (text && !is_type(&json, 0, JSMN_OBJECT))
        return fail_manifest(file, error);
    int manifests = text ? field(&json, 0, "manifests") : -1;
    EACH_IN(each, &json, manifests)
    {
        if (!read_oci(search, file_of(&json, each, search->arena),
                      name_of(&json, each, name, search->arena), depth + 1, error))
            return false;
    }
    return !text || add_manifest(search, &json, name, error);
}

static bool read_docker(Search *search, Error *error)
{
    const char *text;
    AUTO_FREE Json json = {0};
    if (!search->source(search->context, "manifest.json", &text, error) ||
        !json_parse(text, &json, error))
        return false;
    if (!is_type(&json, 0, JSMN_ARRAY)) /* many programs have a manifest.json */
        return !text || !strstr(text, "\"Layers\"") || fail_manifest("manifest.json", error);
    EACH_IN(each, &json, 0)
    {
        int layers = field(&json, each, "Layers"), tags = field(&json, each, "RepoTags");
        if (!is_type(&json, layers, JSMN_ARRAY))
            continue;
        Image *image =
            add_image(search, string_at(&json, next_in(&json, tags, tags), search->arena), error);
        if (!image)
            return false;
        EACH_IN(layer, &json, layers)
        {
            if (!VEC_PUSH(&image->layers, string_at(&json, layer, search->arena)))
                return fail_memory(error);
        }
    }
    return true;
}

bool images_read(ManifestSource *source, void *context, Arena *arena, Images *images, Error *error)
{
    Search search = {source, context, arena, images};
    const char *marker;
    if (!source(context, "oci-layout", &marker, error) ||
        (marker && !read_oci(&search, "index.json", "", 0, error)) ||
        (!images->count && !read_docker(&search, error)))
        return false;
    return images->count || !marker ||
           FAIL(error, ERROR_DAMAGED, "is an OCI layout without an image; save the image again");
}

void images_free(Images *images)
{
    VEC_EACH (image, images)
        VEC_FREE(&image->layers);
    VEC_FREE(images);
}
