/* nerv's C API for memory and copies. Link with -lnerv; it needs no Lua. docs/embedding.md is its manual.
 *
 * Any thread may call these, and each queues its GPU work on a stream of its own. A call whose memory is all pinned or
 * device memory from nerv_alloc may return before the work is done: call nerv_synchronize before the host, another
 * thread or another library touches that memory. Every other call has finished when it returns. */
#ifndef NERV_H
#define NERV_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nerv_status {
    NERV_OK = 0,
    NERV_FAILED = 1, /* a wrong argument, or a failure of CUDA */
    NERV_OUT_OF_MEMORY = 2,
    NERV_NO_GPU = 3
} nerv_status;

/* Memory spaces. */
enum { NERV_HOST = 0, NERV_PINNED = 1, NERV_DEVICE = 2 };

/* Element types. */
enum {
    NERV_BOOL = 0,
    NERV_BYTE = 1,
    NERV_CHAR = 2,
    NERV_SHORT = 3,
    NERV_INT = 4,
    NERV_LONG = 5,
    NERV_HALF = 6,
    NERV_BFLOAT16 = 7,
    NERV_FLOAT = 8,
    NERV_DOUBLE = 9
};

/* Describes a row-major matrix, in memory from nerv_alloc or from anywhere else. */
typedef struct nerv_matrix {
    void* data;
    int64_t nrow, ncol;
    int64_t stride; /* from one row to the next, in elements */
    int32_t space;
    int32_t type;
} nerv_matrix;

/* Why this thread's last failing call failed. The text lasts until another fails. */
const char* nerv_last_error(void);

/* New memory holds zeros. Device rows are padded, so read the stride from the descriptor. */
nerv_status nerv_alloc(nerv_matrix* matrix, int32_t space, int32_t type, int64_t nrow, int64_t ncol);
nerv_status nerv_alloc_bytes(void** data, int32_t space, size_t bytes);

/* NULL data is ignored. nerv_free also clears the descriptor. */
nerv_status nerv_free(nerv_matrix* matrix);
nerv_status nerv_free_bytes(void* data);

/* Copies between matrices of one shape, converting the element type. nerv_copy takes any two spaces; the others refuse
 * all but their own direction, where h is host or pinned memory and d is device memory. */
nerv_status nerv_copy(const nerv_matrix* dst, const nerv_matrix* src);
nerv_status nerv_copy_h2h(const nerv_matrix* dst, const nerv_matrix* src);
nerv_status nerv_copy_h2d(const nerv_matrix* dst, const nerv_matrix* src);
nerv_status nerv_copy_d2h(const nerv_matrix* dst, const nerv_matrix* src);
nerv_status nerv_copy_d2d(const nerv_matrix* dst, const nerv_matrix* src);

/* The same for runs of bytes, which may overlap. nerv_copy_bytes finds the spaces from the addresses. */
nerv_status nerv_copy_bytes(void* dst, const void* src, size_t bytes);
nerv_status nerv_copy_bytes_h2h(void* dst, const void* src, size_t bytes);
nerv_status nerv_copy_bytes_h2d(void* dst, const void* src, size_t bytes);
nerv_status nerv_copy_bytes_d2h(void* dst, const void* src, size_t bytes);
nerv_status nerv_copy_bytes_d2d(void* dst, const void* src, size_t bytes);

nerv_status nerv_zero(const nerv_matrix* matrix);
nerv_status nerv_zero_bytes(void* data, size_t bytes);

/* Waits for all work on the GPU. It succeeds at once if the GPU has not been used. */
nerv_status nerv_synchronize(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
