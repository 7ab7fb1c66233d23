// Collects a model's weights by name, and links each to its layer.

#include "model.h"

#include <stdio.h>

enum { NAME_BYTES = 96 };

typedef struct NamedWeight {
    struct NamedWeight *next;
    char name[NAME_BYTES];
    const void *array;
    Matrix matrix;
} NamedWeight;

static const char *const POSITION_NAMES[] = {"sinusoidal", "learned",  "relative", "rotary",
                                             "alibi",      "bucketed", NULL};
static const char *const ACTIVATION_NAMES[] = {"relu", "swish", "gelu", "gelu-tanh", NULL};
static const char *const FORMAT_NAMES[] = {"fp32", "bf16", "int8", "sparse", NULL};

static int index_of(const char *name, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0) return i;
    abort();  // the spec allows no other name
}

Model *new_model(int encoder_layers, int decoder_layers, int d_model, int heads, int d_k, int d_v,
                 const char *positions, const char *activation, bool gated, bool pre_norm, bool rms_norm,
                 float norm_epsilon, int attention_window, int max_distance, float embedding_scale,
                 float output_scale, bool bf16_cache) {
    Model *model = calloc(1, sizeof(Model) + (encoder_layers + decoder_layers) * sizeof(Layer));
    if (!model) return NULL;
    Layer *layers = (Layer *)(model + 1);
    *model = (Model){
        .d_model = d_model,
        .heads = heads,
        .d_k = d_k,
        .d_v = d_v,
        .attention_window = attention_window,
        .max_distance = max_distance,
        .positions = index_of(positions, POSITION_NAMES),
        .activation = index_of(activation, ACTIVATION_NAMES),
        .gated = gated,
        .pre_norm = pre_norm,
        .rms_norm = rms_norm,
        .norm_epsilon = norm_epsilon,
        .embedding_scale = embedding_scale,
        .output_scale = output_scale,
        // The kernel takes whole panels of any width, and has no vectors for relative positions.
        .bf16_cache = bf16_cache && d_k % 32 == 0 && d_v % 32 == 0 && strcmp(positions, "relative") != 0,
        .encoder = {.layers = layers, .layer_count = encoder_layers},
        .decoder = {.layers = layers + encoder_layers, .layer_count = decoder_layers},
    };
    return model;
}

static NamedWeight *add_weight(Model *model, const char *name) {
    NamedWeight *weight = calloc(1, sizeof(NamedWeight));
    if (!weight) return NULL;
    snprintf(weight->name, NAME_BYTES, "%s", name);
    weight->next = model->weights;
    model->weights = weight;
    return weight;
}

bool add_array(Model *model, const char *name, const void *array) {
    NamedWeight *weight = add_weight(model, name);
    if (weight) weight->array = array;
    return weight;
}

int panel_width(void) { return PANEL; }

size_t matrix_size(int outputs, int inputs, const char *format) {
    return packed_size(outputs, inputs, index_of(format, FORMAT_NAMES));
}

void pack_matrix(void *packed, int outputs, int inputs, const char *format, const float *weights, int first,
                 int end) {
    pack_outputs(packed, outputs, inputs, index_of(format, FORMAT_NAMES), weights, first, end);
}

bool multiply(const void *packed, int outputs, int inputs, const char *format, const float *bias,
              const float *x, int rows, float *y) {
    Matrix matrix = packed_matrix(packed, outputs, inputs, index_of(format, FORMAT_NAMES));
    return matmul(NULL, &matrix, bias, x, rows, y);
}

bool add_matrix(Model *model, const char *name, const void *packed, int outputs, int inputs,
                const char *format) {
    NamedWeight *weight = add_weight(model, name);
    if (weight) weight->matrix = packed_matrix(packed, outputs, inputs, index_of(format, FORMAT_NAMES));
    return weight;
}

// The weight whose name is the three parts joined. One that the model lacks has a NULL array.
static const NamedWeight *find(const Model *model, const char *layer, const char *module, const char *part) {
    static const NamedWeight absent;
    char name[NAME_BYTES];
    snprintf(name, NAME_BYTES, "%s%s%s", layer, module, part);
    for (const NamedWeight *weight = model->weights; weight; weight = weight->next)
        if (strcmp(weight->name, name) == 0) return weight;
    return &absent;
}

static const float *find_table(const Model *model, const char *layer, const char *module) {
    return find(model, layer, module, ".weight")->array;
}

// NULL if the model lacks it.
static const Matrix *find_matrix(const Model *model, const char *layer, const char *module) {
    const Matrix *matrix = &find(model, layer, module, ".weight")->matrix;
    return matrix->panels ? matrix : NULL;
}

static Linear find_linear(const Model *model, const char *layer, const char *module) {
    return (Linear){find_matrix(model, layer, module), find(model, layer, module, ".bias")->array};
}

static Norm find_norm(const Model *model, const char *layer, const char *module) {
    return (Norm){find_table(model, layer, module), find(model, layer, module, ".bias")->array};
}

static SubLayer find_sub_layer(const Model *model, const char *layer, const char *in, const char *out,
                               const char *norm) {
    return (SubLayer){find_linear(model, layer, in), find_linear(model, layer, out),
                      find_norm(model, layer, norm)};
}

static void link_stack(const Model *model, Stack *stack, const char *name, const char *positions) {
    stack->learned_positions = find_table(model, "", positions);
    stack->embedding_norm = find_norm(model, name, "_embedding_norm");
    stack->final_norm = find_norm(model, name, "_norm");
    for (int number = 0; number < stack->layer_count; number++) {
        char layer[32];
        snprintf(layer, sizeof layer, "%s.%d.", name, number);
        stack->layers[number] = (Layer){
            .self_attention =
                find_sub_layer(model, layer, "self_attention.qkv", "self_attention.out", "around_self.norm"),
            .cross_attention =
                find_sub_layer(model, layer, "cross_attention.q", "cross_attention.out", "around_cross.norm"),
            .feed_forward =
                find_sub_layer(model, layer, "feed_forward.inner", "feed_forward.outer", "around_feed.norm"),
            .cross_kv = find_linear(model, layer, "cross_attention.kv"),
            .relative_keys = find_table(model, layer, "self_attention.relation.to_keys"),
            .relative_values = find_table(model, layer, "self_attention.relation.to_values"),
            .position_bias = find(model, name, "_position_bias", ".by_offset")->array,
        };
    }
}

void link_model(Model *model) {
    link_stack(model, &model->encoder, "encoder", "source_positions");
    link_stack(model, &model->decoder, "decoder", "target_positions");
    const Matrix *embedding = find_matrix(model, "", "embedding");
    const Matrix *source_embedding = find_matrix(model, "", "source_embedding");
    const Matrix *output = find_matrix(model, "", "output");
    const float *factors = find(model, "", "embedding", ".factors")->array;
    model->decoder.embedding = embedding;
    model->decoder.embedding_factors = factors;
    model->encoder.embedding = source_embedding ? source_embedding : embedding;
    model->encoder.embedding_factors = source_embedding ? NULL : factors;
    model->output = (Linear){output ? output : embedding, find(model, "", "", "bias")->array};
    model->shortlist = (Shortlist){.reduce = find_matrix(model, "shortlist.", "reduce"),
                                   .expand = find_matrix(model, "shortlist.", "expand"),
                                   .expand_bias = find(model, "shortlist.", "expand", ".bias")->array,
                                   .tokens = find(model, "shortlist.", "tokens", "")->array};
}

void free_model(Model *model) {
    while (model->weights) {
        NamedWeight *weight = model->weights;
        model->weights = weight->next;
        free(weight);
    }
    free(model);
}
