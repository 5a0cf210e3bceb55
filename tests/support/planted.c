#include "tests/support/planted.h"

#include <math.h>

enum { SIDE = 12 };

/* The score of a match; all others are 0. */
static const double SHARPNESS = 12;

/* m[row + i + shift, col + i] = value. */
static void set_diagonal(Matrix64 m, int row, int col, int shift, double value) {
    for (int i = 0; i + shift < SIDE; i++) AT(m, row + i + shift, col + i) = value;
}

static int start_of(Space space) {
    return (int)space * SIDE;
}

TestModel *planted_model(int n_layers, int n_heads) {
    TestModel *model = blank_model((ModelSpec){.n_layers = n_layers,
                                               .n_heads = n_heads,
                                               .d_model = N_SPACES * SIDE,
                                               .d_head = SIDE,
                                               .n_ctx = PLANTED_CONTEXT,
                                               .d_vocab = PLANTED_VOCAB,
                                               .d_vocab_out = PLANTED_VOCAB,
                                               .positions = POSITIONS_LEARNED});
    set_diagonal(weights_of(model, TENSOR_W_E, 0, 0), 0, start_of(SPACE_TOKEN), 0, 1);
    set_diagonal(weights_of(model, TENSOR_W_POS, 0, 0), 0, start_of(SPACE_POSITION), 0, 1);
    set_diagonal(weights_of(model, TENSOR_W_U, 0, 0), start_of(SPACE_OUTPUT), 0, 0, 1);
    return model;
}

void plant_lag(TestModel *model, int layer, int head, int lag) {
    set_diagonal(weights_of(model, TENSOR_W_Q, layer, head), start_of(SPACE_POSITION), 0, lag,
                 SHARPNESS * sqrt(SIDE));
    set_diagonal(weights_of(model, TENSOR_W_K, layer, head), start_of(SPACE_POSITION), 0, 0, 1);
}

void plant_match(TestModel *model, int layer, int head, Space keys) {
    set_diagonal(weights_of(model, TENSOR_W_Q, layer, head), start_of(SPACE_TOKEN), 0, 0,
                 SHARPNESS * sqrt(SIDE));
    set_diagonal(weights_of(model, TENSOR_W_K, layer, head), start_of(keys), 0, 0, 1);
}

void plant_copy(TestModel *model, int layer, int head, Space to, double strength) {
    set_diagonal(weights_of(model, TENSOR_W_V, layer, head), start_of(SPACE_TOKEN), 0, 0, 1);
    set_diagonal(weights_of(model, TENSOR_W_O, layer, head), 0, start_of(to), 0, strength);
}

/* Gram-Schmidt on Gaussian rows. */
static Matrix64 random_rotation(int size, uint64_t seed) {
    Random random = random_stream(seed, RANDOM_TEST, 3, 0);
    Matrix64 rotation = matrix_new(&test_arena, size, size);
    for (int i = 0; i < rotation.rows; i++) {
        Matrix64 row = matrix_rows(rotation, i, 1);
        for (int j = 0; j < size; j++) AT(row, 0, j) = random_normal(&random);
        for (int j = 0; j < i; j++)
            matrix_add(row, matrix_rows(rotation, j, 1),
                       -matrix_dot(row, matrix_rows(rotation, j, 1)));
        matrix_scale(row, 1 / matrix_norm(row));
    }
    return rotation;
}

/* `m` has a column for each dimension of the stream. */
static void turn(Matrix64 m, Matrix64 rotation) {
    matrix_copy(m, matrix_product(&test_arena, m, rotation));
}

void scramble_basis(TestModel *model, uint64_t seed) {
    const ModelSpec *spec = &model->model.spec;
    Matrix64 rotation = random_rotation(spec->d_model, seed);
    turn(weights_of(model, TENSOR_W_E, 0, 0), rotation);
    turn(weights_of(model, TENSOR_W_POS, 0, 0), rotation);
    turn(transposed(weights_of(model, TENSOR_W_U, 0, 0)), rotation);
    for (int layer = 0; layer < spec->n_layers; layer++)
        for (int head = 0; head < spec->n_heads; head++) {
            turn(weights_of(model, TENSOR_W_O, layer, head), rotation);
            for (TensorKind kind = TENSOR_W_Q; kind <= TENSOR_W_V; kind++)
                turn(transposed(weights_of(model, kind, layer, head)), rotation);
        }
}

TestModel *planted_induction(void) {
    TestModel *model = planted_model(2, 3);
    plant_lag(model, 0, 1, 1), plant_copy(model, 0, 1, SPACE_PREVIOUS, 1);
    plant_match(model, 1, 2, SPACE_PREVIOUS), plant_copy(model, 1, 2, SPACE_OUTPUT, 3.5);

    plant_lag(model, 0, 0, 1), plant_copy(model, 0, 0, SPACE_SPARE, 2);
    plant_match(model, 1, 0, SPACE_PREVIOUS), plant_copy(model, 1, 0, SPACE_SPARE, 5);
    plant_match(model, 0, 2, SPACE_TOKEN), plant_copy(model, 0, 2, SPACE_SPARE, 2);
    scramble_basis(model, 0);
    return model;
}
