"""Python gives each emptied arena back to Linux, and the next batch pays a page fault for every 4 kB of it.

This keeps them, and puts them on huge pages, so that the CPU has far fewer addresses to look up.
"""

from posix.mman cimport MADV_HUGEPAGE, madvise

cdef extern from "Python.h":
    ctypedef struct PyObjectArenaAllocator:
        void* ctx
        void* (*alloc)(void* ctx, size_t size) noexcept nogil
        void (*free)(void* ctx, void* block, size_t size) noexcept nogil

    void PyObject_GetArenaAllocator(PyObjectArenaAllocator* allocator)
    void PyObject_SetArenaAllocator(PyObjectArenaAllocator* allocator)

cdef extern from "malloc.h":
    enum:
        M_MMAP_THRESHOLD
        M_TRIM_THRESHOLD

    int mallopt(int option, int value)

cdef enum:
    ARENA_BYTES = 1 << 20  # Python asks for frames this way too, in smaller sizes
    HUGE_PAGE_BYTES = 2 * ARENA_BYTES
    REGION_BYTES = 32 * ARENA_BYTES
    KEPT_BLOCK_BYTES = 16 << 20

cdef PyObjectArenaAllocator usual
cdef void** spare = NULL  # each starts with the address of the next; the GIL guards them
cdef size_t unused = 0, region_end = 0  # the part of the newest region that nothing has touched


cdef void* take(void* ctx, size_t size) noexcept nogil:
    global spare, unused
    cdef void* arena = spare
    if size != ARENA_BYTES:
        return usual.alloc(ctx, size)
    if arena:
        spare = <void**>spare[0]
    elif unused < region_end or map_region(ctx):
        arena = <void*>unused
        unused += ARENA_BYTES
    return arena


cdef bint map_region(void* ctx) noexcept nogil:
    """Not through malloc, whose header before an aligned block would take a huge page of its own."""
    global unused, region_end
    cdef size_t start = <size_t>usual.alloc(ctx, REGION_BYTES + HUGE_PAGE_BYTES)
    if start:
        unused = (start + HUGE_PAGE_BYTES - 1) // HUGE_PAGE_BYTES * HUGE_PAGE_BYTES
        region_end = unused + REGION_BYTES
        madvise(<void*>unused, REGION_BYTES, MADV_HUGEPAGE)
    return start != 0


cdef void give_back(void* ctx, void* arena, size_t size) noexcept nogil:
    global spare
    if size != ARENA_BYTES:
        usual.free(ctx, arena, size)
    else:
        (<void**>arena)[0] = spare
        spare = <void**>arena


def keep_freed_memory():
    cdef PyObjectArenaAllocator ours
    if usual.alloc:
        return
    PyObject_GetArenaAllocator(&usual)
    ours.ctx, ours.alloc, ours.free = usual.ctx, take, give_back
    PyObject_SetArenaAllocator(&ours)
    # Likewise for larger objects, such as Redis's replies.
    mallopt(M_MMAP_THRESHOLD, KEPT_BLOCK_BYTES)
    mallopt(M_TRIM_THRESHOLD, 4 * KEPT_BLOCK_BYTES)
