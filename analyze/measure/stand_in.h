/* What cut edges carry in an ablation: zeros, means, or another row's outputs. */
#ifndef HEADLIGHT_MEASURE_STAND_IN_H
#define HEADLIGHT_MEASURE_STAND_IN_H

#include "analyze/linalg/matrix.h"
#include "analyze/measure/ablation.h"

typedef struct {
    const Subject *subject;
    AblateWith with;
    double **fixed;       /* [count_writers][max_length, d_model]: the zeros or the means */
    double **fixed_z;     /* [total_heads][max_length, d_head]: the heads' are these times W_O */
    double *scored_share; /* [max_length] of the scored positions; NULL if all but the last are
                             scored */
} StandIns;

/* One thread's scratch for stand_ins_for. */
typedef struct {
    Row row;
    Cache cache;
    int *moved_to;                           /* [max_length] */
    Matrix64 scored_positions, scored_turns; /* see Intervention */
} Donor;

/* Check the arena afterwards. */
Donor donor_new(Arena *arena, const StandIns *stand_ins);

/* Runs the reference rows for ABLATE_MEAN, and refuses if there are too few. */
bool stand_ins_create(Arena *arena, const Subject *subject, const Ablation *ablation,
                      StandIns *stand_ins, Error *err);

/* Saves each later mean ablation of this subject a pass. Its model and rows must then not change.
 */
bool subject_keep_means(Arena *arena, Subject *subject, Error *err);

/* An intervention on the visited row with no edge cut yet, for its scored positions. It lasts until
 * the donor's next use, and depends on the row's index alone. */
Intervention stand_ins_for(const StandIns *stand_ins, const Visit *visit, Donor *donor);

#endif
