/* An IR in memory: networks of layers, joined by ports. */
#ifndef KR_TARGETS_OPENVINO_MODEL_H
#define KR_TARGETS_OPENVINO_MODEL_H

#include "passes/target.h"

typedef struct kr_ov_layer kr_ov_layer;

/* A layer's output. Ports are known by their places in the model's list, which start at 1. */
typedef struct kr_ov_port {
    kr_ov_layer *layer;
    int index; /* among the layer's outputs */
    kr_dtype dtype;
    kr_shape shape;
    const char *name; /* in the interface; or NULL */
} kr_ov_port;

typedef struct kr_ov_ports {
    int count;
    const int *items;
} kr_ov_ports;

#define KR_OV_PORTS(...) ((kr_ov_ports){KR_COUNT_OF(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__}})

typedef KR_LIST(kr_ov_layer *) kr_ov_layers;

typedef struct kr_ov_network {
    kr_ov_layers layers; /* each after those that it reads */
    kr_ov_layers parameters, results;
} kr_ov_network;

struct kr_ov_layer {
    const char *type; /* with its opset, as the specification names it: "Slice-8" */
    const char *data; /* its attributes as XML; or NULL */
    int id;           /* its place in its network */
    const kr_origin *origin;
    kr_ov_ports inputs;
    int first_output, output_count;
    bool is_needed;

    const kr_constant *constant;
    bool is_packed;    /* two elements to a byte */
    bool decompresses; /* a Convert that the plugin must not fold into its constant */

    /* An If's branches take its inputs from the second on. A Loop has one body, which takes them
     * from the third on, and whose last result is the condition. */
    const kr_ov_network *bodies[2];
};

typedef struct kr_ov_model {
    kr_module *module;
    const kr_ov_network *main;
    KR_LIST(kr_ov_port) ports;
    bool has_exact_codes; /* a float product reads weights that are stored as integers */
} kr_ov_model;

kr_ov_model *kr_ov_translate(kr_module *module);

/* Writes the .bin, and the .xml at `path`. */
kr_written kr_ov_write_files(const kr_ov_model *model, const char *path);

const char *kr_ov_element_type(kr_dtype dtype);

#endif
