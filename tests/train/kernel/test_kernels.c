/* Every kernel of every variant against a plain float64 loop, on a grid of edge sizes. */
#include "tests/support/support.h"

#include <math.h>

#include "common/base/random.h"
#include "tests/support/wide_kernels.h"

#define EACH_VARIANT(k)                                                                            \
    for (const Kernels *const *variant = test_variants(), *(k); ((k) = *variant); variant++)
#define EACH_SIZE(n, list)                                                                         \
    for (int n##_at = 0, (n); n##_at < (int)COUNT_OF(list) && ((n) = (list)[n##_at]); n##_at++)

static const int ROWS[] = {1, 2, 3, 4, 5, 8, 13, 16, 17, 33};
static const int COLUMNS[] = {1, 16, 17, 48, 64, 67};
static const float GUARD = -12345.0F;
static const Matrix NONE;

static Arena arena;
static Random rng;

/* Random values, with a row of guards before and after each tile. */
static Matrix random_matrix(int rows, int columns) {
    size_t stride = (size_t)(rows + 1) * TILE, size = TILE + stride * (size_t)tiles_for(columns);
    float *memory = arena_new(&arena, float, size);
    assert_ok(arena_ok(&arena, &test_error));
    for (size_t i = 0; i < size; i++)
        memory[i] = i % stride < TILE ? GUARD : (float)(2 * random_uniform(&rng) - 1);
    return (Matrix){memory + TILE, rows, columns, stride};
}

static void check_guards(Matrix m) {
    for (int tile = 0; tile <= tiles_for(m.columns); tile++)
        for (int lane = 0; lane < TILE; lane++)
            require((m.data - TILE + (size_t)tile * m.stride)[lane] == GUARD,
                    "a write outside a %d x %d matrix", m.rows, m.columns);
}

static double at(Matrix m, int row, int column) {
    return m.data ? *matrix_at(m, row, column) : 0;
}

static Matrix copy_of(Matrix m) {
    Matrix copy = random_matrix(m.rows, m.columns);
    memcpy(copy.data, m.data, m.stride * (size_t)tiles_for(m.columns) * sizeof(float));
    return copy;
}

static float *random_vector(int count) {
    return random_matrix(tiles_for(count), TILE).data;
}

static void expect(const Kernels *k, Matrix m, int row, int column, double value,
                   double tolerance) {
    require(fabs(at(m, row, column) - value) <= tolerance,
            "%s, %d x %d: [%d, %d] is %.9g, not %.9g", k->name, m.rows, m.columns, row, column,
            at(m, row, column), value);
}

static void check_product(const Kernels *k, int M, int N, int K, int form) {
    Product p = {random_matrix(M, N), .b = random_matrix(K, N), .transposed = form & 1};
    p.a = p.transposed ? random_matrix(K, M) : random_matrix(M, K);
    if (form & 2) p.start = p.c;
    if (form & 4) p.bias = random_matrix(M, TILE);
    Matrix start = form & 2 ? copy_of(p.c) : NONE;
    k->multiply(&p);
    check_guards(p.c);
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            double sum = at(start, i, j) + at(p.bias, i, j % TILE);
            for (int d = 0; d < K; d++)
                sum += (p.transposed ? at(p.a, d, i) : at(p.a, i, d)) * at(p.b, d, j);
            expect(k, p.c, i, j, sum, K > 35 ? 1e-4 : 1e-5);
        }
    arena_free(&arena);
}

TEST(products) {
    const int depths[] = {1, 15, 16, 35};
    EACH_VARIANT(k) EACH_SIZE(M, ROWS) EACH_SIZE(N, COLUMNS) EACH_SIZE(K, depths) {
        for (int form = 0; form < 8; form++) check_product(k, M, N, K, form);
    }
}

TEST(products_too_large_for_one_part) {
    EACH_VARIANT(k) for (int form = 0; form < 8; form++) {
        check_product(k, 261, 3, 2, form);
        check_product(k, 5, 3, 515, form);
    }
    EACH_VARIANT(k) for (int form = 6; form < 8; form++) check_product(k, 258, 1, 259, form);
}

static double element(const float *array, int i, double otherwise) {
    return array ? array[i] : otherwise;
}

static void check_fold(const Kernels *k, const Fold *f) {
    int O = f->folded.rows;
    float *bias = random_vector(O + 1), *b = arena_copy(&arena, bias, (size_t)(O + 1) * sizeof *b);
    k->fold(f, bias);
    check_guards(f->folded);
    assert_close(bias[O], b[O], 0);
    for (int o = 0; o < O; o++) {
        double sum = b[o];
        for (int d = 0; d < f->folded.columns; d++) {
            double w = f->w[d * (int)f->stride + o];
            expect(k, f->folded, o, d, w * element(f->gain, d, 1), 1e-7);
            sum += w * element(f->shift, d, 0);
        }
        assert_close(bias[o], sum, 1e-5);
    }
}

static void check_unfold(const Kernels *k, const Fold *f) {
    int O = f->folded.rows, D = f->folded.columns, stride = (int)f->stride;
    FoldGradient g = {0.75F, random_vector(O), random_vector(D * stride), random_vector(D),
                      random_vector(D)};
    for (int d = 0; d < D; d++) g.dw[d * stride + O] = GUARD;
    k->unfold(f, &g);
    for (int d = 0; d < D; d++) {
        double dgain = 0, dshift = 0;
        for (int o = 0; o < O; o++) {
            double dfolded = 0.75 * at(f->folded, o, d), w = f->w[d * stride + o];
            assert_close(g.dw[d * stride + o],
                         dfolded * element(f->gain, d, 1) + g.dbias[o] * element(f->shift, d, 0),
                         3e-7);
            dgain += w * dfolded;
            dshift += w * g.dbias[o];
        }
        assert_close(g.dw[d * stride + O], GUARD, 0);
        if (!f->gain) continue;
        assert_close(g.dgain[d], dgain, 1e-5);
        assert_close(g.dshift[d], dshift, 1e-5);
    }
}

TEST(folds_and_their_gradients) {
    EACH_VARIANT(k) EACH_SIZE(O, ROWS) EACH_SIZE(D, COLUMNS) for (int norm = 0; norm < 3; norm++) {
        Fold f = {random_matrix(O, D), random_vector(D * (O + 1)), (size_t)O + 1,
                  norm > 0 ? random_vector(D) : NULL, norm > 1 ? random_vector(D) : NULL};
        check_unfold(k, &f);
        check_fold(k, &f);
        arena_free(&arena);
    }
}

TEST(sums_of_listed_rows) {
    const int rows[] = {1, 4};
    EACH_VARIANT(k) EACH_SIZE(N, COLUMNS) {
        Matrix total = random_matrix(5, N), part = random_matrix(5, N), before = copy_of(total);
        k->add_rows(total, part, rows, 2);
        check_guards(total);
        for (int i = 0; i < 5; i++)
            for (int j = 0; j < N; j++)
                expect(k, total, i, j, at(before, i, j) + (i % 3 == 1) * at(part, i, j), 2e-7);
        arena_free(&arena);
    }
}

TEST(transposes_and_sums) {
    EACH_VARIANT(k) EACH_SIZE(M, ROWS) EACH_SIZE(N, COLUMNS) {
        Matrix in = random_matrix(M, N), out = random_matrix(N, M), sums = random_matrix(M, TILE);
        Matrix before = copy_of(sums);
        k->transpose(out, in);
        k->add_tiles(sums, in);
        check_guards(out);
        check_guards(sums);
        for (int i = 0; i < padded(M); i++)
            for (int j = 0; j < N; j++) expect(k, out, j, i, i < M ? at(in, i, j) : 0, 0);
        for (int i = 0; i < M * TILE; i++) {
            double sum = before.data[i];
            for (int j = i % TILE; j < padded(N); j += TILE) sum += at(in, i / TILE, j);
            expect(k, sums, i / TILE, i % TILE, sum, 2e-6);
        }
        arena_free(&arena);
    }
}

enum { TABLE_ROWS = 5, MOST_COLUMNS = 80 };

static void check_scatter(const Kernels *k, const Gather *g) {
    const Lookup *lookups[] = {&g->first, &g->second};
    Matrix before[] = {copy_of(g->first.table), copy_of(g->second.table)};
    k->scatter(g);
    for (int which = 0; which < 2; which++) {
        const Lookup *lookup = lookups[which];
        check_guards(lookup->table);
        for (int i = 0; i < TABLE_ROWS * g->y.rows; i++) {
            int row = i % TABLE_ROWS, f = i / TABLE_ROWS;
            double sum = at(before[which], row, f);
            for (int n = 0; lookup->row && n < padded(g->y.columns); n++)
                if (lookup->row[n] == row) sum += at(g->y, f, n) * (g->scale ? g->scale[n] : 1);
            expect(k, lookup->table, row, f, sum, 1e-5);
        }
    }
}

TEST(gathers_and_scatters) {
    int32_t first[MOST_COLUMNS], second[MOST_COLUMNS];
    for (int n = 0; n < MOST_COLUMNS; n++) {
        first[n] = random_below(&rng, TABLE_ROWS);
        second[n] = random_below(&rng, TABLE_ROWS);
    }
    EACH_VARIANT(k) EACH_SIZE(F, ROWS) EACH_SIZE(N, COLUMNS) for (int full = 0; full < 2; full++) {
        Gather g = {random_matrix(F, N),
                    {random_matrix(TABLE_ROWS, F), first},
                    {random_matrix(TABLE_ROWS, F), full ? second : NULL},
                    full ? random_vector(N) : NULL,
                    full ? random_matrix(F, N) : NONE};
        k->gather(&g);
        check_guards(g.y);
        for (int f = 0; f < F; f++)
            for (int n = 0; n < N; n++) {
                double y = at(g.first.table, first[n], f);
                if (full)
                    y = (y + at(g.second.table, second[n], f)) * g.scale[n] + at(g.start, f, n);
                expect(k, g.y, f, n, y, 1e-6);
            }
        check_scatter(k, &g);
        arena_free(&arena);
    }
}

static double column_mean(Matrix a, Matrix b, int column) {
    double sum = 0;
    for (int d = 0; d < a.rows; d++) sum += at(a, d, column) * (b.data ? at(b, d, column) : 1);
    return sum / a.rows;
}

TEST(norms) {
    const double eps = 0.01;
    EACH_VARIANT(k)
    EACH_SIZE(D, ROWS) EACH_SIZE(N, COLUMNS) for (int centre = 0; centre < 2; centre++) {
        Matrix x = random_matrix(D, N), n = random_matrix(D, N), dn = random_matrix(D, N);
        Matrix dx = random_matrix(D, N), before = copy_of(dx);
        float *inverse = random_vector(N), *dots = random_vector(N);
        k->norm(n, inverse, x, centre, (float)eps);
        k->column_dots(dots, dn, n, NONE);
        k->norm_backward(dx, dn, n, inverse, dots, centre);
        check_guards(n);
        check_guards(dx);
        for (int c = 0; c < N; c++) {
            double mean = centre * column_mean(x, NONE, c);
            double sigma = sqrt(column_mean(x, x, c) - mean * mean + eps);
            for (int d = 0; d < D; d++) {
                double inner = at(dn, d, c) - centre * column_mean(dn, NONE, c) -
                               at(n, d, c) * column_mean(dn, n, c);
                expect(k, n, d, c, (at(x, d, c) - mean) / sigma, 2e-6);
                expect(k, dx, d, c, at(before, d, c) + inner / sigma, 1e-5);
            }
        }
        arena_free(&arena);
    }
}

TEST(cross_entropies) {
    EACH_VARIANT(k) EACH_SIZE(O, ROWS) EACH_SIZE(N, COLUMNS) {
        Matrix out = random_matrix(O, N);
        int32_t targets[MOST_COLUMNS];
        for (int n = 0; n < padded(N); n++) {
            targets[n] = random_below(&rng, O + 1) - 1;
            for (int o = 0; o < O; o++) *matrix_at(out, o, n) *= (float)n;
        }
        Matrix logits = copy_of(out);
        float *losses = random_vector(N);
        k->cross_entropy(out, targets, losses);
        check_guards(out);
        for (int n = 0; n < N; n++) {
            double sum = 0, scored = targets[n] >= 0;
            for (int o = 0; o < O; o++) sum += exp(at(logits, o, n));
            double loss = scored * (log(sum) - at(logits, max_int(targets[n], 0), n));
            assert_close(losses[n], loss, 3e-7 * (1 + loss));
            for (int o = 0; o < O; o++)
                expect(k, out, o, n, scored * (exp(at(logits, o, n)) / sum - (o == targets[n])),
                       5e-7);
        }
        arena_free(&arena);
    }
}

TEST(extreme_logits_keep_their_loss) {
    const float first[] = {20, 1e8F, -1e30F, NAN}, second[] = {0, 1e8F, 0, 0};
    const int32_t targets[TILE] = {0};
    EACH_VARIANT(k) {
        Matrix logits = random_matrix(2, TILE);
        float losses[TILE];
        memcpy(matrix_at(logits, 0, 0), first, sizeof first);
        memcpy(matrix_at(logits, 1, 0), second, sizeof second);
        k->cross_entropy(logits, targets, losses);
        assert_close(losses[0], 2.0611536e-9, 2e-15);
        assert_close(at(logits, 0, 0), -2.0611536e-9, 2e-15);
        assert_close(at(logits, 1, 0), 2.0611536e-9, 2e-15);
        assert_close(losses[1], log(2), 1e-7);
        assert_close(losses[2], 1e30F, 0);
        assert_true(isnan(losses[3]));
        arena_free(&arena);
    }
}

/* Every `step`th of N columns is a query, in sequences of `length`. */
static Attention random_head(int E, int N, int length, int step) {
    int queries = N / step;
    QueryTile *tiles = arena_new(&arena, QueryTile, (size_t)queries / TILE);
    Attention head = {random_matrix(E, queries),
                      random_matrix(E, queries),
                      random_matrix(E, N),
                      random_matrix(E, N),
                      tiles,
                      .scale = 0.7F,
                      .biased = length % 2};
    for (int q = 0; q < queries; q++) {
        QueryTile *tile = &tiles[q / TILE];
        tile->last[q % TILE] = q * step;
        tile->first[q % TILE] = q * step / length * length;
        tile->begin = tile->first[0] / TILE * TILE;
        tile->end = padded(q * step + 1);
        tile->offset = (size_t)(q / TILE) * (size_t)N * TILE;
    }
    head.pattern = random_vector(queries * N);
    head.inverse_sum = random_vector(queries);
    return head;
}

static float *pattern_at(const Attention *head, float *pattern, int q, int key) {
    const QueryTile *tile = &head->tiles[q / TILE];
    return pattern + tile->offset + (key - tile->begin) * TILE + q % TILE;
}

/* Checks one query's z, dq and dscores, and takes its terms out of dk and dv. */
static void check_query(const Kernels *k, const Attention *h, const AttentionGradient *g,
                        float *bias, int q) {
    int first = h->tiles[q / TILE].first[q % TILE], last = h->tiles[q / TILE].last[q % TILE];
    double p[160] = {0}, dp[160] = {0}, sum = 0, mean = 0;
    for (int key = first; key <= last; key++) {
        double score = h->biased ? *pattern_at(h, bias, q, key) : 0;
        for (int e = 0; e < h->q.rows; e++) {
            score += at(h->q, e, q) * at(h->k, e, key);
            dp[key] += at(g->dz, e, q) * at(h->v, e, key);
        }
        sum += p[key] = exp(h->scale * score);
        mean += p[key] * dp[key];
    }
    for (int e = 0; e < h->q.rows; e++) {
        double z = 0, dq = 0;
        for (int key = first; key <= last; key++) {
            double dscore = h->scale * p[key] / sum * (dp[key] - mean / sum);
            assert_close(*pattern_at(h, h->pattern, q, key), dscore, 2e-6);
            z += p[key] / sum * at(h->v, e, key);
            dq += dscore * at(h->k, e, key);
            *matrix_at(g->dk, e, key) -= (float)(dscore * at(h->q, e, q));
            *matrix_at(g->dv, e, key) -= (float)(p[key] / sum * at(g->dz, e, q));
        }
        expect(k, h->z, e, q, z, 2e-6);
        expect(k, g->dq, e, q, dq, 2e-6);
    }
}

TEST(attention_forward_and_backward) {
    const int widths[] = {1, 5, 8, 19}, lengths[] = {1, 3, 16, 37, 160}, steps[] = {1, 5}, N = 160;
    EACH_VARIANT(k) EACH_SIZE(E, widths) EACH_SIZE(length, lengths) EACH_SIZE(step, steps) {
        Attention head = random_head(E, N, length, step);
        int queries = head.q.columns;
        float *bias = arena_copy(&arena, head.pattern, (size_t)(queries * N) * sizeof(float));
        AttentionGradient g = {random_matrix(E, queries), random_matrix(E, queries),
                               random_matrix(E, N), random_matrix(E, N),
                               random_vector((int)attention_scratch(E))};
        k->attention(&head);
        k->attention_backward(&head, &g);
        for (int q = 0; q < queries; q++) check_query(k, &head, &g, bias, q);
        for (int i = 0; i < E * N; i++) {
            expect(k, g.dk, i / N, i % N, 0, 1e-5);
            expect(k, g.dv, i / N, i % N, 0, 1e-5);
        }
        const Matrix written[] = {head.z, g.dq, g.dk, g.dv};
        for (size_t i = 0; i < COUNT_OF(written); i++) check_guards(written[i]);
        arena_free(&arena);
    }
}

/* A mask of -1e5 would give the first query all of the second value. */
TEST(a_very_low_score_does_not_reveal_the_future) {
    EACH_VARIANT(k) {
        Attention head = random_head(1, TILE, TILE, 1);
        head.q.data[0] = 1;
        head.k.data[0] = -1e30F;
        k->attention(&head);
        expect(k, head.z, 0, 0, at(head.v, 0, 0), 0);
        arena_free(&arena);
    }
}

TEST(updates) {
    EACH_VARIANT(k) EACH_SIZE(count, ROWS) for (int adaptive = 0; adaptive < 2; adaptive++) {
        Matrix now = random_matrix(3 * 3, TILE), before = copy_of(now);
        float *w = now.data, *m = w + 48, *v = m + 48, *gradient = random_vector(count);
        for (int i = 0; i < 48; i++) before.data[96 + i] = v[i] = fabsf(v[i]);
        Update u = {w,      m,      v,      gradient, (size_t)count, 0.5F, 0.25F, 0.75F,
                    0.375F, 0.875F, 0.125F, 0.625F,   1.5F,          2,    1,     adaptive};
        assert_true(k->update(&u));
        for (int i = 0; i < 48; i++) {
            double w0 = before.data[i], m0 = before.data[48 + i], v0 = before.data[96 + i];
            double g = i < count ? gradient[i] * 0.5 + 0.25 * w0 : 0;
            double m1 = 0.75 * m0 + 0.375 * g, v1 = 0.875 * v0 + 0.125 * g * g;
            double w1 = 0.625 * w0 - 1.5 * m1 / (adaptive ? sqrt(v1) * 2 + 1 : 1);
            assert_close(w[i], i < count ? w1 : w0, 5e-7);
            assert_close(m[i], i < count ? m1 : m0, 2e-7);
            assert_close(v[i], i < count && adaptive ? v1 : v0, 2e-7);
        }
        gradient[count - 1] = count % 2 ? NAN : INFINITY;
        assert_false(k->update(&u));
        arena_free(&arena);
    }
}

TEST(the_environment_picks_a_variant) {
    setenv("HEADLIGHT_KERNELS", "portable", 1);
    assert_string_equal(kernels_choose(&test_error)->name, "portable");
    setenv("HEADLIGHT_KERNELS", "sse9", 1);
    assert_refused(kernels_choose(&test_error), "portable");
    unsetenv("HEADLIGHT_KERNELS");
    assert_ptr_equal(kernels_choose(&test_error), test_variants()[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products),
        cmocka_unit_test(products_too_large_for_one_part),
        cmocka_unit_test(folds_and_their_gradients),
        cmocka_unit_test(sums_of_listed_rows),
        cmocka_unit_test(transposes_and_sums),
        cmocka_unit_test(gathers_and_scatters),
        cmocka_unit_test(norms),
        cmocka_unit_test(cross_entropies),
        cmocka_unit_test(extreme_logits_keep_their_loss),
        cmocka_unit_test(attention_forward_and_backward),
        cmocka_unit_test(a_very_low_score_does_not_reveal_the_future),
        cmocka_unit_test(updates),
        cmocka_unit_test(the_environment_picks_a_variant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
