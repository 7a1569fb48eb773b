#include "languages/cpython/dicts.h"

enum { KEYS_GENERAL = 0, NAME_MAX_LENGTH = 32, SET_ENTRY_SIZE = 16 };
static const uint64_t DELETED_HASH = UINT64_MAX;

static uint64_t index_bytes(Heap *heap, uint64_t keys)
{
    if (has_field(heap, PY_KEYS_LOG2_INDEX_BYTES))
        return (uint64_t)1 << (field_uint(heap, keys, PY_KEYS_LOG2_INDEX_BYTES, 1) & 63);
    uint64_t size = field_word(heap, keys, PY_KEYS_SIZE);
    return size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : size <= UINT32_MAX ? 4 : 8);
}

/* Instances of one class share their keys, and each has `values` of its own. */
static DictWalk walk_keys(Heap *heap, uint64_t keys, uint64_t values)
{
    bool with_hash = field_uint(heap, keys, PY_KEYS_KIND, 1) == KEYS_GENERAL;
    uint64_t entries = field_address(heap, keys, PY_KEYS_INDICES) + index_bytes(heap, keys);
    uint64_t count = min_u64(field_word(heap, keys, PY_KEYS_COUNT), DICT_ENTRIES_MAX);
    /* From 3.13 the values start with their capacity, which keys added later may exceed. */
    if (values && has_field(heap, PY_VALUES_VALID))
        count = min_u64(count, word_at(heap, values) & UINT8_MAX);
    return (DictWalk){entries + (with_hash ? 8 : 0), with_hash ? 24 : 16,
                      values ? field_address(heap, values, PY_VALUES_ITEMS) : 0, 0, count};
}

DictWalk walk_dict(Heap *heap, Object dict)
{
    return is_a(heap, dict, IS_DICT) ? walk_keys(heap, field_word(heap, dict, PY_DICT_KEYS),
                                                 field_word(heap, dict, PY_DICT_VALUES))
                                     : (DictWalk){0};
}

static bool has_flag(const Heap *heap, const Type *type, Field flag)
{
    return has_field(heap, flag) && (type->flags & (uint64_t)heap->layout.of[flag]);
}

DictWalk walk_attributes(Heap *heap, Object object)
{
    const Type *type = type_of(heap, object);
    if (!type)
        return (DictWalk){0};
    if (!has_flag(heap, type, PY_FLAG_MANAGED_DICT)) {
        int64_t offset = (int64_t)field_word(heap, type->address, PY_TYPE_DICT_OFFSET);
        return walk_dict(heap, offset > 0 ? word_at(heap, object + (uint64_t)offset) : 0);
    }
    /* Until something asks for __dict__ there are only values: 3.11 points to them, 3.12 puts
     * that pointer, less one, in the dict's place, and from 3.13 they follow the object. */
    Object dict = field_word(heap, object, PY_OBJECT_MANAGED_DICT);
    uint64_t values = dict & 1 ? dict + 1 : field_word(heap, object, PY_OBJECT_MANAGED_VALUES);
    if (!dict && has_flag(heap, type, PY_FLAG_INLINE_VALUES)) {
        values = object + field_word(heap, type->address, PY_TYPE_BASIC_SIZE);
        values = field_uint(heap, values, PY_VALUES_VALID, 1) ? values : 0;
    }
    return values ? walk_keys(heap, field_word(heap, type->address, PY_TYPE_SHARED_KEYS), values)
                  : walk_dict(heap, dict);
}

bool walk_on(Heap *heap, DictWalk *walk)
{
    while (walk->next < walk->count) {
        uint64_t index = walk->next++, entry[2];
        if (dump_read(heap->process->dump, walk->entries + index * walk->entry_size, entry,
                      sizeof entry) != sizeof entry)
            return false;
        walk->key = entry[0];
        walk->value = walk->values ? word_at(heap, walk->values + 8 * index) : entry[1];
        if (walk->key && walk->value)
            return true;
    }
    return false;
}

/* Other keys are only peeked at, which is quicker and keeps them out of a slim core. */
Object walk_to(Heap *heap, DictWalk walk, const char *name)
{
    Dump *dump = heap->process->dump;
    size_t length = strlen(name);
    char found[NAME_MAX_LENGTH];
    for (Str key; length <= sizeof found && walk_on(heap, &walk);) {
        if (dump_peek_word(dump, field_address(heap, walk.key, PY_STR_LENGTH)) == length &&
            str_open(heap, walk.key, &key) && key.width == 1 &&
            dump_read(dump, key.data, found, length) == length && memcmp(found, name, length) == 0)
            return walk.value;
    }
    return 0;
}

Object attribute_of(Heap *heap, Object object, const char *name)
{
    return walk_to(heap, walk_attributes(heap, object), name);
}

SetWalk walk_set(Heap *heap, Object set, uint64_t slots_max)
{
    uint64_t table = field_word(heap, set, PY_SET_TABLE);
    uint64_t slots = min_u64(field_word(heap, set, PY_SET_MASK), slots_max - 1) + 1;
    return (SetWalk){table, table + SET_ENTRY_SIZE * slots};
}

bool walk_set_on(Heap *heap, SetWalk *walk)
{
    for (uint64_t entry[2]; walk->next < walk->end;) {
        if (!dump_read_all(heap->process->dump, walk->next, entry, sizeof entry))
            return false;
        walk->next += SET_ENTRY_SIZE;
        walk->key = entry[0];
        if (walk->key && entry[1] != DELETED_HASH)
            return true;
    }
    return false;
}
