#include "io/xz.h"

#include <lzma.h>

#include "io/files.h"

enum { INDEX_MAX = 16 << 20 };
static const uint64_t MEMORY_MAX = (uint64_t)1 << CODEC_WINDOW_LOG_MAX;

typedef struct {
    lzma_stream stream;
    /* Only for XZ_BLOCKS_CODEC. */
    lzma_check check;
    lzma_block block;
    lzma_filter filters[LZMA_FILTERS_MAX + 1];
    bool is_in_block;
    uint8_t header[LZMA_BLOCK_HEADER_SIZE_MAX];
    size_t header_size;
} Xz;

static const char *fault_of(lzma_ret result)
{
    if (result == LZMA_OK || result == LZMA_BUF_ERROR || result == LZMA_STREAM_END)
        return NULL;
    return result == LZMA_MEM_ERROR ? CODEC_LACKS_MEMORY : "corrupt data";
}

static const char *run_stream(lzma_stream *stream, Flow *flow)
{
    stream->next_in = flow->in;
    stream->avail_in = flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = flow->out_size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    flow_advance(flow, flow->in_size - stream->avail_in, flow->out_size - stream->avail_out);
    flow->at_frame_end = result == LZMA_STREAM_END;
    return fault_of(result);
}

static void *create_blocks(void)
{
    return allocated(calloc(1, sizeof(Xz)));
}

static void destroy(void *decoder)
{
    lzma_end(&((Xz *)decoder)->stream);
    free(decoder);
}

static bool start_stream(Xz *xz)
{
    return lzma_stream_decoder(&xz->stream, MEMORY_MAX, 0) == LZMA_OK;
}

static void *create(void)
{
    AUTO_FREE Xz *xz = create_blocks();
    return allocated(xz && start_stream(xz) ? TAKE(xz) : NULL);
}

static const char *step(void *decoder, Flow *flow)
{
    const char *fault = run_stream(&((Xz *)decoder)->stream, flow);
    return flow->at_frame_end && !start_stream(decoder) ? CODEC_LACKS_MEMORY : fault;
}

static void prime(void *decoder, const uint8_t *head)
{
    lzma_stream_flags flags;
    if (lzma_stream_header_decode(&flags, head) == LZMA_OK)
        ((Xz *)decoder)->check = flags.check;
}

/* Call free_filters after LZMA_OK. */
static lzma_ret parse_block_header(Xz *xz)
{
    xz->block = (lzma_block){.version = 1,
                             .header_size = lzma_block_header_size_decode(xz->header[0]),
                             .check = xz->check,
                             .filters = xz->filters};
    if (!xz->header[0] || xz->header_size < xz->block.header_size) /* 0 starts the index */
        return LZMA_DATA_ERROR;
    return lzma_block_header_decode(&xz->block, NULL, xz->header);
}

static void free_filters(Xz *xz)
{
    for (lzma_filter *filter = xz->filters; filter->id != LZMA_VLI_UNKNOWN; filter++)
        free(TAKE(filter->options));
}

static const char *start_block(Xz *xz)
{
    lzma_ret result = parse_block_header(xz);
    if (result != LZMA_OK)
        return fault_of(result);
    result = lzma_raw_decoder_memusage(xz->filters) > MEMORY_MAX
                 ? LZMA_MEMLIMIT_ERROR
                 : lzma_block_decoder(&xz->stream, &xz->block);
    free_filters(xz);
    xz->is_in_block = result == LZMA_OK;
    return fault_of(result);
}

static const char *step_blocks(void *decoder, Flow *flow)
{
    Xz *xz = decoder;
    if (xz->is_in_block) {
        const char *fault = run_stream(&xz->stream, flow);
        xz->is_in_block = !flow->at_frame_end;
        xz->header_size = 0;
        return fault;
    }
    flow->at_frame_end = false;
    bool has_header =
        (xz->header_size || flow_gather(flow, xz->header, &xz->header_size, 1)) &&
        flow_gather(flow, xz->header, &xz->header_size, lzma_block_header_size_decode(*xz->header));
    return has_header ? start_block(xz) : NULL;
}

static uint64_t measure_block(const Input *input, uint64_t offset, uint64_t *content)
{
    Xz xz = {0};
    prime(&xz, input->head);
    xz.header_size = read_at(input->fd, offset, xz.header, sizeof xz.header);
    if (parse_block_header(&xz) != LZMA_OK)
        return 0;
    free_filters(&xz);
    uint64_t size = lzma_block_total_size(&xz.block);
    if (size == LZMA_VLI_UNKNOWN || xz.block.uncompressed_size == LZMA_VLI_UNKNOWN)
        return 0;
    *content += xz.block.uncompressed_size;
    return size;
}

static bool lists_several_blocks(const Input *input, uint64_t offset, size_t size)
{
    AUTO_FREE uint8_t *bytes = allocated(malloc(size));
    lzma_index *index;
    uint64_t limit = MEMORY_MAX;
    size_t used = 0;
    if (!bytes || lzma_index_buffer_decode(&index, &limit, NULL, bytes, &used,
                                           read_at(input->fd, offset, bytes, size)) != LZMA_OK)
        return false;
    bool does = used == size && lzma_index_stream_size(index) == input->size &&
                lzma_index_block_count(index) > 1;
    lzma_index_end(index, NULL);
    return does;
}

bool xz_find_blocks(const Input *input, Range *blocks)
{
    enum { EDGE = LZMA_STREAM_HEADER_SIZE, EDGES = 2 * EDGE };
    uint8_t tail[EDGE];
    lzma_stream_flags header, footer;
    if (input->is_pipe || input->size < EDGES ||
        read_at(input->fd, input->size - EDGE, tail, EDGE) < EDGE ||
        lzma_stream_header_decode(&header, input->head) != LZMA_OK ||
        lzma_stream_footer_decode(&footer, tail) != LZMA_OK ||
        lzma_stream_flags_compare(&header, &footer) != LZMA_OK ||
        footer.backward_size > min_u64(input->size - EDGES, INDEX_MAX))
        return false;
    *blocks = (Range){EDGE, input->size - EDGE - footer.backward_size};
    return lists_several_blocks(input, blocks->end, footer.backward_size);
}

const Codec XZ_CODEC = {"xz", create, step, destroy, .may_be_padded = true};
const Codec XZ_BLOCKS_CODEC = {"xz",    create_blocks,  step_blocks,
                               destroy, .prime = prime, .measure_frame = measure_block};
