/* Uses nerv.h as a C99 program without Lua would. usage: c-api-spec host|cuda|no-gpu */
#include <stdio.h>
#include <string.h>

#include "nerv.h"

static int failures = 0;

static void expect(int holds, int line, const char* claim) {
    if (holds) return;
    fprintf(stderr, "line %d: %s (last error: %s)\n", line, claim, nerv_last_error());
    ++failures;
}

#define EXPECT(claim) expect(claim, __LINE__, #claim)
#define SUCCEEDS(call) EXPECT((call) == NERV_OK)
#define FAILS(call, words) EXPECT((call) == NERV_FAILED && strstr(nerv_last_error(), words) != NULL)

static void converts_between_strided_matrices(int32_t space) {
    double values[2][4] = {{1.5, -2.5, 300, 9}, {4, 5, 6, 9}};
    uint8_t bytes[2][3] = {{0}};
    const nerv_matrix source = {values, 2, 3, 4, NERV_HOST, NERV_DOUBLE};
    const nerv_matrix result = {bytes, 2, 3, 3, NERV_HOST, NERV_BYTE};
    nerv_matrix middle;
    SUCCEEDS(nerv_alloc(&middle, space, NERV_HALF, 2, 3));
    SUCCEEDS(nerv_copy(&middle, &source));

    nerv_matrix corner = middle;
    corner.data = (uint16_t*)middle.data + middle.stride + 1;
    corner.nrow = corner.ncol = 1;
    SUCCEEDS(nerv_zero(&corner));
    SUCCEEDS(nerv_copy(&result, &middle));
    EXPECT(memcmp(bytes, "\1\0\377\4\0\6", 6) == 0);

    corner.ncol = 3;
    FAILS(nerv_zero(&corner), "overrun");
    corner.ncol = 1;
    FAILS(nerv_copy(&result, &corner), "2x3");
    FAILS(nerv_free(&corner), "not from nerv_alloc");
    SUCCEEDS(nerv_free(&middle));
    EXPECT(middle.data == NULL);
    SUCCEEDS(nerv_free(&middle));
}

static void copies_overlapping_bytes(int32_t space) {
    char text[8] = "";
    void* data;
    SUCCEEDS(nerv_alloc_bytes(&data, space, sizeof(text)));
    SUCCEEDS(nerv_copy_bytes(data, "abcdef", 6));
    SUCCEEDS(nerv_copy_bytes((char*)data + 1, data, 6));
    SUCCEEDS(nerv_zero_bytes((char*)data + 5, 1));
    SUCCEEDS(nerv_copy_bytes(text, data, sizeof(text)));
    EXPECT(memcmp(text, "aabcd\0f", sizeof(text)) == 0);
    SUCCEEDS(nerv_free_bytes(data));
    FAILS(nerv_free_bytes(data), "already free");
}

static void refuses_nonsense(void) {
    float cell = 0;
    nerv_matrix m = {&cell, 1, 1, 1, NERV_HOST, NERV_FLOAT};
    const nerv_matrix wrong[] = {
        {NULL, 1, 1, 1, NERV_HOST, NERV_FLOAT},  {&cell, -1, 1, 1, NERV_HOST, NERV_FLOAT},
        {&cell, 1, 2, 1, NERV_HOST, NERV_FLOAT}, {&cell, 1, 1, 1, 7, NERV_FLOAT},
        {&cell, 1, 1, 1, NERV_HOST, 77},         {&cell, INT64_MAX, 2, 2, NERV_HOST, NERV_FLOAT}};
    for (size_t k = 0; k < sizeof(wrong) / sizeof(wrong[0]); ++k) FAILS(nerv_zero(&wrong[k]), "nerv_zero: ");
    FAILS(nerv_copy(NULL, &m), "NULL");
    FAILS(nerv_copy_h2d(&m, &m), "wrong side");
    FAILS(nerv_alloc(NULL, NERV_HOST, NERV_FLOAT, 1, 1), "NULL");
    FAILS(nerv_zero_bytes(&cell, SIZE_MAX), "too many");
    SUCCEEDS(nerv_copy_h2h(&m, &m));
    SUCCEEDS(nerv_copy_bytes_h2h(NULL, NULL, 0));
    EXPECT(nerv_alloc(&m, NERV_HOST, NERV_DOUBLE, 1 << 22, 1 << 22) == NERV_OUT_OF_MEMORY && m.data == NULL);
    SUCCEEDS(nerv_synchronize());
}

static void copies_in_each_direction(void) {
    nerv_matrix pinned;
    nerv_matrix first;
    nerv_matrix second;
    SUCCEEDS(nerv_alloc(&pinned, NERV_PINNED, NERV_INT, 1, 3));
    SUCCEEDS(nerv_alloc(&first, NERV_DEVICE, NERV_INT, 1, 3));
    SUCCEEDS(nerv_alloc(&second, NERV_DEVICE, NERV_INT, 1, 3));
    int32_t* cells = pinned.data;
    cells[0] = 42;
    SUCCEEDS(nerv_copy_h2d(&first, &pinned));
    SUCCEEDS(nerv_copy_d2d(&second, &first));
    SUCCEEDS(nerv_copy_bytes_d2d((int32_t*)second.data + 1, first.data, 4));
    SUCCEEDS(nerv_copy_bytes_h2d((int32_t*)second.data + 2, cells, 4));
    SUCCEEDS(nerv_copy_d2h(&pinned, &second));
    SUCCEEDS(nerv_synchronize());
    EXPECT(cells[1] == 42 && cells[2] == 42);

    int32_t pageable = 0;
    SUCCEEDS(nerv_copy_bytes_d2h(&pageable, second.data, 4));
    EXPECT(pageable == 42);
    FAILS(nerv_copy_bytes_h2h(&pageable, second.data, 4), "GPU memory");
    FAILS(nerv_copy_bytes_d2d(second.data, &pageable, 4), "host memory");
    SUCCEEDS(nerv_free(&pinned));
    SUCCEEDS(nerv_free(&first));
    SUCCEEDS(nerv_free(&second));
}

int main(int argc, char** argv) {
    const char* mode = argc > 1 ? argv[1] : "host";
    if (strcmp(mode, "no-gpu") == 0) {
        void* data;
        EXPECT(nerv_alloc_bytes(&data, NERV_DEVICE, 1) == NERV_NO_GPU);
        return failures;
    }
    const int32_t last_space = strcmp(mode, "cuda") == 0 ? NERV_DEVICE : NERV_HOST;
    for (int32_t space = NERV_HOST; space <= last_space; ++space) {
        converts_between_strided_matrices(space);
        copies_overlapping_bytes(space);
    }
    refuses_nonsense();
    if (last_space == NERV_DEVICE) copies_in_each_direction();
    return failures;
}
