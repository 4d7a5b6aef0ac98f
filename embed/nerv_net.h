/* Runs a saved network from C. Link with -lnerv_embed -lnerv. docs/embedding.md is its manual.
 *
 * Each network has a LuaJIT state of its own, which runs the same layers as training did. Use a network from one
 * thread at a time. Every call has finished when it returns, and nerv_last_error says why one failed. */
#ifndef NERV_NET_H
#define NERV_NET_H

#include "nerv.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nerv_net nerv_net; /* NOLINT(modernize-use-using): this is C. */

/* `device` is "host", "cuda" or "auto". `layers` is NULL, or a Lua file that defines the model's own layer classes. */
nerv_status nerv_net_open(nerv_net** net, const char* path, const char* device, const char* layers);

/* NULL is ignored. */
nerv_status nerv_net_close(nerv_net* net);

/* The widths of the network's input and output. */
nerv_status nerv_net_dims(nerv_net* net, int64_t* dim_in, int64_t* dim_out);

/* Applies the model's input transform to one utterance: usually a column of samples in [-1, 1), at the rate that the
 * model was trained for. `features` becomes a new host matrix of floats, for the caller to nerv_free. */
nerv_status nerv_net_transform(nerv_net* net, const nerv_matrix* utterance, nerv_matrix* features);

/* The rows of the output for an input of `frames` rows. They differ if the network has a stride. */
nerv_status nerv_net_output_frames(nerv_net* net, int64_t frames, int64_t* output_frames);

/* Runs one utterance of any number of frames, one to a row. Both matrices may be in any space and of any type. */
nerv_status nerv_net_forward(nerv_net* net, const nerv_matrix* input, const nerv_matrix* output);

#ifdef __cplusplus
}
#endif

#endif
