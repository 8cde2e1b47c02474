/* TensorFlow: a SavedModel folder, or a frozen GraphDef if the path ends in .pb. */
#ifndef KR_TARGETS_SAVED_MODEL_SAVED_MODEL_H
#define KR_TARGETS_SAVED_MODEL_SAVED_MODEL_H

#include "passes/target.h"

extern const kr_target kr_target_saved_model;

#endif
