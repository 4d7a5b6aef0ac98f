/* Recognises a spoken digit from C, as a decoder would use nerv.
 *
 *     sox 7.wav -r 8000 -c 1 -t s16 - | embed-example digits.safetensors [host|cuda]
 */
#include <stdio.h>
#include <stdlib.h>

#include "nerv_net.h"

enum { MAX_SAMPLES = 8000 * 60 };

static void check(nerv_status status) {
    if (status == NERV_OK) return;
    fprintf(stderr, "%s\n", nerv_last_error());
    exit(EXIT_FAILURE);
}

/* Standard input's 16-bit samples, as a new column of floats in [-1, 1). */
static nerv_matrix read_samples(void) {
    static int16_t raw[MAX_SAMPLES];
    const int64_t count = (int64_t)fread(raw, sizeof(raw[0]), MAX_SAMPLES, stdin);
    const nerv_matrix shorts = {raw, count, 1, 1, NERV_HOST, NERV_SHORT};
    nerv_matrix samples;
    check(nerv_alloc(&samples, NERV_HOST, NERV_FLOAT, count, 1));
    check(nerv_copy(&samples, &shorts));
    for (int64_t i = 0; i < count; ++i) ((float*)samples.data)[i] /= 32768;
    return samples;
}

/* The class with the highest score summed over the frames. Softmax would shift all the sums alike. */
static int64_t best_class(const nerv_matrix* scores) {
    int64_t best = 0;
    double best_total = 0;
    for (int64_t j = 0; j < scores->ncol; ++j) {
        double total = 0;
        for (int64_t i = 0; i < scores->nrow; ++i) total += ((const float*)scores->data)[i * scores->stride + j];
        if (j == 0 || total > best_total) {
            best = j;
            best_total = total;
        }
    }
    return best;
}

int main(int argc, char** argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s MODEL [host|cuda] < 16-bit samples at 8 kHz\n", argv[0]);
        return EXIT_FAILURE;
    }
    nerv_net* net;
    int64_t dim_in;
    int64_t dim_out;
    check(nerv_net_open(&net, argv[1], argc > 2 ? argv[2] : "auto", NULL));
    check(nerv_net_dims(net, &dim_in, &dim_out));

    nerv_matrix samples = read_samples();
    nerv_matrix features;
    nerv_matrix scores;
    check(nerv_net_transform(net, &samples, &features));
    if (features.nrow == 0) {
        fprintf(stderr, "the recording is too short to hold a digit\n");
        return EXIT_FAILURE;
    }
    check(nerv_alloc(&scores, NERV_HOST, NERV_FLOAT, features.nrow, dim_out));
    check(nerv_net_forward(net, &features, &scores));
    printf("%lld frames; the digit is %lld\n", (long long)scores.nrow, (long long)best_class(&scores));

    check(nerv_free(&samples));
    check(nerv_free(&features));
    check(nerv_free(&scores));
    check(nerv_net_close(net));
    return EXIT_SUCCESS;
}
