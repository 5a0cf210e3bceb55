#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/portable_math.h"
#include "common/model/import.h"

enum { DEFAULT_CONTEXT = 256 };

bool name_ends_in(const char *name, const char *ending) {
    size_t length = strlen(name), size = strlen(ending);
    return length >= size && strcmp(name + length - size, ending) == 0 &&
           (length == size || name[length - size - 1] == '.');
}

const StoredTensor *import_find(const TensorFile *file, const char *ending) {
    for (size_t i = 0; i < file->n_tensors; i++)
        if (name_ends_in(file->tensors[i].name, ending)) return &file->tensors[i];
    return NULL;
}

bool import_has_position_table(const TensorFile *file) {
    return import_find(file, "W_pos") || import_find(file, "pos_embed.weight") ||
           import_find(file, "W_rel");
}

/* Reads sizes off one tensor, if the file has it. N_FACTS passes over an axis. */
static bool learn_axes(const TensorFile *file, const char *name, int rank, const Fact *axes,
                       Facts *facts, Error *err) {
    const StoredTensor *t = tensor_file_find(file, name);
    if (!t) return true;
    Phrase shape = phrase_shape(t->rank, t->shape);
    if (t->rank != rank)
        return bad_input(err, "%s has the shape %s, but must have %d axes", name, shape.text, rank);
    const char *source = arena_format(facts->arena, "the shape %s of %s", shape.text, name);
    for (int axis = 0; axis < rank; axis++)
        if (axes[axis] != N_FACTS &&
            !facts_learn(facts, axes[axis], (double)t->shape[axis], source, err))
            return false;
    return true;
}

static int64_t count_layers(const TensorFile *file) {
    static const char prefix[] = "blocks.";
    int64_t count = 0;
    for (size_t i = 0; i < file->n_tensors; i++) {
        const char *name = file->tensors[i].name;
        if (strncmp(name, prefix, strlen(prefix)) != 0) continue;
        long layer = strtol(name + strlen(prefix), NULL, 10);
        if (layer >= count && layer < INT32_MAX) count = layer + 1;
    }
    return count;
}

static bool learn_sizes(const TensorFile *file, Facts *facts, Error *err) {
    static const struct {
        const char *name;
        int rank;
        Fact axes[3];
    } sources[] = {
        {"embed.W_E", 2, {FACT_D_VOCAB, FACT_D_MODEL}},
        {"unembed.W_U", 2, {FACT_D_MODEL, FACT_D_VOCAB_OUT}},
        {"pos_embed.W_pos", 2, {FACT_N_CTX, FACT_D_MODEL}},
        {"blocks.0.attn.W_Q", 3, {FACT_N_HEADS, FACT_D_MODEL, FACT_D_HEAD}},
        {"blocks.0.attn.W_rel", 3, {N_FACTS, FACT_N_CTX, N_FACTS}},
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (!learn_axes(file, sources[i].name, sources[i].rank, sources[i].axes, facts, err))
            return false;
    /* These stand only where there are no layers, or until the missing tensor is named. */
    facts_guess(facts, FACT_N_HEADS, 1, NULL);
    facts_guess(facts, FACT_D_HEAD, 2, NULL);
    facts_guess(facts, FACT_D_VOCAB_OUT, 1, NULL);
    return facts_learn(facts, FACT_N_LAYERS, (double)count_layers(file), "the tensors' names", err);
}

static void guess_positions(const TensorFile *file, Facts *facts) {
    if (import_find(file, "W_pos"))
        facts_guess(facts, FACT_POSITIONS, POSITIONS_LEARNED,
                    "positions are learned, not shortformer, which has the same tensors "
                    "(--set model.positions=shortformer)");
    else if (import_find(file, "W_rel"))
        facts_guess(facts, FACT_POSITIONS, POSITIONS_RELATIVE, NULL);
    else if (import_find(file, "rotary_sin"))
        facts_guess(facts, FACT_POSITIONS, POSITIONS_ROTARY, NULL);
    else if (facts->adjacent_pairs) /* as in TransformerLens 4, which saves no sines */
        facts_guess(facts, FACT_POSITIONS, POSITIONS_ROTARY,
                    "positions are rotary, since there is no W_pos (--set model.positions=none)");
    else
        facts_guess(facts, FACT_POSITIONS, POSITIONS_NONE,
                    "the model has no positions, since there is no W_pos; a rotary model needs "
                    "--set model.positions=rotary");
}

static void guess_context(const TensorFile *file, Facts *facts) {
    static const char *const buffers[] = {"attn.mask", "rotary_sin"};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        const StoredTensor *t = import_find(file, buffers[i]);
        if (t && t->rank == 2 && t->shape[0] > 0 && t->shape[0] <= MAX_CONTEXT)
            facts_guess(facts, FACT_N_CTX, (int)t->shape[0], NULL);
    }
    facts_guess(facts, FACT_N_CTX, DEFAULT_CONTEXT,
                arena_format(facts->arena,
                             "n_ctx is %d, since no tensor tells it (--set model.n_ctx=N)",
                             DEFAULT_CONTEXT));
}

static bool guess_normalization(const TensorFile *file, Facts *facts, Error *err) {
    if (import_find(file, "ln1.b") || import_find(file, "ln_final.b"))
        facts_guess(facts, FACT_NORMALIZATION, NORM_LAYERNORM, NULL);
    else if (import_find(file, "ln1.w") || import_find(file, "ln_final.w"))
        facts_guess(facts, FACT_NORMALIZATION, NORM_RMS,
                    "the norm is rms, since it has gains and no biases "
                    "(--set model.normalization=layernorm)");
    return facts->sources[FACT_NORMALIZATION] ||
           bad_input(err, "the file has no norm tensors, and a folded norm looks the same as none; "
                          "say which with --set model.normalization=none, =layernorm_pre (a folded "
                          "LayerNorm) or =rms (a folded RMS norm)");
}

/* Whether position 1 of TransformerLens's table of sines is ours, under one pairing. */
static bool sines_match(const StoredTensor *sines, double base, bool adjacent) {
    size_t width = sines->shape[1];
    double tolerance = dtype_size(sines->dtype) == 2 ? 2e-2 : 1e-4;
    for (size_t i = 0; i < width; i++) {
        size_t pair = adjacent ? i / 2 : i % (width / 2);
        double ours = portable_sin(portable_pow(base, -2.0 * (double)pair / (double)width));
        if (!(fabs(stored_at(sines, width + i) - ours) <= tolerance * ours)) return false;
    }
    return true;
}

/* A state dict's buffer of sines gives away the rotation's width, base and pairing. */
static bool check_rotation(const TensorFile *file, Facts *facts, Error *err) {
    const StoredTensor *sines = import_find(file, "rotary_sin");
    ModelSpec spec = facts->spec;
    double base = spec_rotary_base(&spec);
    if (!spec_rotates(&spec))
        return !sines || bad_input(err, "%s shows that positions are rotary, but %s says otherwise",
                                   sines->name, facts->sources[FACT_POSITIONS]);
    if (!sines || sines->rank != 2 || sines->shape[0] < 2 || sines->shape[1] < 2) {
        if (!facts->has_config)
            facts_assume(facts, arena_format(facts->arena, "the rotation %s, with base %g",
                                             facts->adjacent_pairs
                                                 ? "turns all coordinates"
                                                 : "pairs coordinates j and j + d_head/2",
                                             base));
        return true;
    }
    if (sines->shape[1] != (size_t)spec.d_head)
        return bad_input(err,
                         "%s shows a rotary_dim of %zu, but Headlight turns all %d coordinates",
                         sines->name, sines->shape[1], spec.d_head);
    if (sines_match(sines, base, false)) return true;
    facts->adjacent_pairs = true;
    return sines_match(sines, base, true) ||
           bad_input(err,
                     "%s shows a rotary_base other than %g (--set model.rotary_base=N), or a "
                     "scaled rotation, which Headlight does not have",
                     sines->name, base);
}

bool import_facts(const TensorFile *file, Facts *facts, Error *err) {
    static const char *const biases[] = {"b_Q", "b_K", "b_V", "b_O", "b_U"};
    if (!learn_sizes(file, facts, err) || !guess_normalization(file, facts, err)) return false;
    guess_positions(file, facts);
    guess_context(file, facts);
    facts_guess(facts, FACT_SMEARED_KEYS, import_find(file, "smear") != NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        if (import_find(file, biases[i])) facts_guess(facts, FACT_BIASES, true, NULL);
    facts_guess(facts, FACT_BIASES, false, "the model has no biases, since the file holds none");
    if (!facts->has_config && facts->spec.n_layers > 0) {
        facts_guess(facts, FACT_MASK, 0, "attention is causal (--set model.mask=bidirectional)");
        facts_guess(facts, FACT_ATTENTION_SCALE, 0,
                    "scores are divided by sqrt(d_head) (--set model.attention_scale=N)");
    }
    if (!facts->has_config && facts->spec.normalization != NORM_NONE)
        facts_guess(facts, FACT_NORM_EPSILON, 0,
                    "the norm's epsilon is 1e-5 (--set model.norm_epsilon=N)");
    return check_rotation(file, facts, err);
}
