/* An image is a header, the fences, the hash table and the two grids. */
#include "core/live/fence_image.h"

#include "core/base/map.h"

#define ALIGNMENT 8

typedef struct {
    size_t slot_count;
    size_t slots; /* these three are offsets */
    size_t fences;
    size_t crossable;
} Header;

size_t smt_watch_size(const char *name, const SmtShape *shape)
{
    size_t size = sizeof(SmtWatch) + (shape ? shape->size : 0) + strlen(name) + 1;

    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

SmtWatch *smt_place_watch(void *memory, int64_t id, const char *name, const SmtShape *shape)
{
    SmtWatch *watch = memset(memory, 0, smt_watch_size(name, shape));

    watch->id = id;
    if (shape) {
        watch->shape_size = shape->size;
        memcpy(watch + 1, shape, shape->size);
    }
    memcpy((char *)(watch + 1) + watch->shape_size, name, strlen(name) + 1);
    return watch;
}

SmtImageBuilder smt_new_image_builder(SmtHost *host)
{
    SmtImageBuilder builder = {{.host = host}, {.entries.host = host}, {.entries.host = host}};

    smt_buffer_extend(&builder.bytes, sizeof(Header));
    return builder;
}

bool smt_add_to_image(SmtImageBuilder *builder, int64_t id, const char *name, const SmtShape *shape,
                      SmtFenceRules rules)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the grid adds its origin before any use */
    void *offset = (void *)(uintptr_t)builder->bytes.size;
    void *memory = smt_buffer_extend(&builder->bytes, smt_watch_size(name, shape));

    if (!memory)
        return false;
    smt_place_watch(memory, id, name, shape)->rules = rules;
    return smt_grid_add(&builder->fences, &shape->span, offset) &&
           (!rules.cross || smt_grid_add(&builder->crossable, &shape->span, offset));
}

static size_t first_slot(int64_t id, size_t slot_count)
{
    return smt_hash_number((uint64_t)id) & (slot_count - 1);
}

static bool put_slots(SmtBuffer *bytes, size_t slot_count)
{
    size_t end = bytes->size;

    if (end / ALIGNMENT > UINT32_MAX)
        return smt_fail(bytes->host, SMT_ERROR_LIMIT, NULL, "the fences take more than 32 GB");

    uint32_t *slots = smt_buffer_extend(bytes, slot_count * sizeof *slots);
    if (!slots)
        return false;
    memset(slots, 0, slot_count * sizeof *slots);
    for (size_t at = sizeof(Header); at < end;) {
        const SmtWatch *fence = (const SmtWatch *)(bytes->data + at);
        size_t slot = first_slot(fence->id, slot_count);

        while (slots[slot])
            slot = (slot + 1) & (slot_count - 1);
        slots[slot] = (uint32_t)(at / ALIGNMENT);
        at += smt_watch_size(smt_watch_name(fence), smt_shape_of(fence));
        if (!smt_check_interrupts(bytes->host))
            return false;
    }
    return true;
}

bool smt_finish_image(SmtImageBuilder *builder)
{
    SmtBuffer *bytes = &builder->bytes;
    Header header = {2, .slots = bytes->size};

    while (header.slot_count < 2 * builder->fences.count)
        header.slot_count *= 2;

    bool ok = put_slots(bytes, header.slot_count);
    header.fences = bytes->size;
    smt_put_grid(bytes, &builder->fences);
    header.crossable = bytes->size;
    smt_put_grid(bytes, &builder->crossable);
    smt_grid_free(&builder->fences);
    smt_grid_free(&builder->crossable);
    if (!ok || bytes->failed)
        return false;
    memcpy(bytes->data, &header, sizeof header);
    return true;
}

SmtFenceImage smt_open_image(const void *bytes)
{
    const Header *header = bytes;
    const uint8_t *origin = bytes;

    return (SmtFenceImage){origin, smt_open_grid(origin + header->fences, origin),
                           smt_open_grid(origin + header->crossable, origin),
                           (const uint32_t *)(origin + header->slots), header->slot_count};
}

SmtWatch *smt_find_in_image(const SmtFenceImage *image, int64_t id)
{
    if (image->fences.count == 0)
        return NULL;
    for (size_t slot = first_slot(id, image->slot_count); image->slots[slot];
         slot = (slot + 1) & (image->slot_count - 1)) {
        SmtWatch *fence = (SmtWatch *)(image->bytes + (size_t)image->slots[slot] * ALIGNMENT);

        if (fence->id == id)
            return fence;
    }
    return NULL;
}
