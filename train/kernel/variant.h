/* Compiles every kernel for the vectors at hand. DEFINE_KERNELS then names the table. */
#ifndef HEADLIGHT_KERNEL_VARIANT_H
#define HEADLIGHT_KERNEL_VARIANT_H

#include "train/kernel/attention.h"
#include "train/kernel/columns.h"
#include "train/kernel/fold.h"
#include "train/kernel/move.h"
#include "train/kernel/multiply.h"
#include "train/kernel/update.h"

#define DEFINE_KERNELS(variable, its_name, is_fused)                                               \
    const Kernels variable = {.name = (its_name),                                                  \
                              .fused = (is_fused),                                                 \
                              .multiply = multiply,                                                \
                              .transpose = transpose,                                              \
                              .fold = fold,                                                        \
                              .unfold = unfold,                                                    \
                              .gather = gather,                                                    \
                              .scatter = scatter,                                                  \
                              .add_tiles = add_tiles,                                              \
                              .add_rows = add_rows,                                                \
                              .add_parts = add_parts,                                              \
                              .norm = norm,                                                        \
                              .column_dots = column_dots,                                          \
                              .norm_backward = norm_backward,                                      \
                              .attention = attention,                                              \
                              .attention_backward = attention_backward,                            \
                              .cross_entropy = cross_entropy,                                      \
                              .update = update,                                                    \
                              .burn = burn}

#endif
