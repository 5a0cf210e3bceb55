#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/model/buffers.h"
#include "common/model/import.h"
#include "common/model/masks.h"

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
        if (!starts_with(name, prefix)) continue;
        long layer = strtol(name + strlen(prefix), NULL, 10);
        if (layer >= count && layer < INT32_MAX) count = layer + 1;
    }
    return count;
}

bool import_sizes(const TensorFile *file, Facts *facts, Error *err) {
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
    return !import_find(file, "embed.W_E") ||
           facts_learn(facts, FACT_N_LAYERS, (double)count_layers(file), "the tensors' names", err);
}

/* Sizes are read off these, so without one it is the others that would seem wrong. */
static bool check_present(const TensorFile *file, Error *err) {
    static const char *const names[] = {"embed.W_E", "unembed.W_U", "blocks.0.attn.W_Q"};
    for (size_t i = 0; i < COUNT_OF(names) - (count_layers(file) == 0); i++)
        if (!tensor_file_find(file, names[i]))
            return bad_input(err, "the tensor %s is missing", names[i]);
    return true;
}

static void guess_with_alternative(Facts *facts, Fact fact, int value, const char *assumption,
                                   const char *alternative) {
    if (facts_guess(facts, fact, value,
                    arena_format(facts->arena, "%s (--set %s)", assumption, alternative)))
        facts_suggest(facts, alternative);
}

static void guess_positions(const TensorFile *file, Facts *facts) {
    if (import_find(file, "W_pos"))
        guess_with_alternative(facts, FACT_POSITIONS, POSITIONS_LEARNED,
                               "positions are learned, not shortformer, which has the same tensors",
                               "model.positions=shortformer");
    else if (import_find(file, "W_rel"))
        facts_guess(facts, FACT_POSITIONS, POSITIONS_RELATIVE, NULL);
    else if (import_find(file, "rotary_sin"))
        facts_guess(facts, FACT_POSITIONS, POSITIONS_ROTARY, NULL);
    else if (facts->adjacent_pairs) /* as in TransformerLens 4, which saves no sines */
        guess_with_alternative(facts, FACT_POSITIONS, POSITIONS_ROTARY,
                               "positions are rotary, since there is no W_pos",
                               "model.positions=none");
    else if (facts_guess(facts, FACT_POSITIONS, POSITIONS_NONE,
                         "the model has no positions, since there is no W_pos; a rotary model "
                         "needs --set model.positions=rotary"))
        facts_suggest(facts, "model.positions=rotary");
}

static void guess_context(const TensorFile *file, Facts *facts) {
    size_t shown = buffers_context(file);
    if (shown) facts_guess(facts, FACT_N_CTX, (int)shown, NULL);
    facts_guess(facts, FACT_N_CTX, DEFAULT_CONTEXT,
                arena_format(facts->arena,
                             "n_ctx is %d, since no tensor tells it (--set model.n_ctx=N)",
                             DEFAULT_CONTEXT));
}

static bool guess_normalization(const TensorFile *file, Facts *facts, Error *err) {
    if (import_find(file, "ln1.b") || import_find(file, "ln_final.b"))
        facts_guess(facts, FACT_NORMALIZATION, NORM_LAYERNORM, NULL);
    else if (import_find(file, "ln1.w") || import_find(file, "ln_final.w"))
        guess_with_alternative(facts, FACT_NORMALIZATION, NORM_RMS,
                               "the norm is rms, since it has gains and no biases",
                               "model.normalization=layernorm");
    return facts->sources[FACT_NORMALIZATION] ||
           bad_input(err, "the file has no norm tensors, and a folded norm looks the same as none; "
                          "say which with --set model.normalization=none, =layernorm_pre (a folded "
                          "LayerNorm) or =rms (a folded RMS norm)");
}

static void guess_attention(Facts *facts) {
    guess_with_alternative(facts, FACT_MASK, 0, "attention is causal", "model.mask=bidirectional");
    if (!facts_guess(facts, FACT_ATTENTION_SCALE, 0,
                     "scores are divided by sqrt(d_head) (--set model.attention_scale=N)"))
        return;
    if (facts->spec.d_head > 1) facts_suggest(facts, "model.attention_scale=1");
    if (facts->spec.d_model != facts->spec.d_head)
        facts_suggest(facts, arena_format(facts->arena, "model.attention_scale=%.6g",
                                          sqrt(facts->spec.d_model)));
}

static void state_what_was_given(Facts *facts) {
    const ModelSpec *spec = &facts->spec;
    facts_assume(facts,
                 arena_format(facts->arena,
                              "the model was trained as this config says, which its tensors cannot "
                              "confirm: positions = %s, normalization = %s, mask = %s, "
                              "attention_scale = %.6g and norm_epsilon = %g",
                              POSITIONS_NAMES[spec->positions],
                              NORMALIZATION_NAMES[spec->normalization],
                              mask_describe(facts->arena, spec), spec_attention_scale(spec),
                              spec_norm_epsilon(spec)));
}

/* What only a whole config would have told. */
static void guess_the_invisible(Facts *facts) {
    if (facts->all_given) state_what_was_given(facts);
    if (facts->spec.n_layers > 0) guess_attention(facts);
    if (facts->spec.normalization != NORM_NONE)
        facts_guess(facts, FACT_NORM_EPSILON, 0,
                    "the norm's epsilon is 1e-5 (--set model.norm_epsilon=N)");
    facts_assume(facts, "there is no ALiBi, no soft cap on scores or logits and no scale that "
                        "differs by layer, none of which would leave a tensor");
}

bool import_facts(const TensorFile *file, Facts *facts, Error *err) {
    static const char *const biases[] = {"b_Q", "b_K", "b_V", "b_O", "b_U"};
    if (!check_present(file, err) || !import_sizes(file, facts, err) ||
        !guess_normalization(file, facts, err) || !buffers_learn_mask(file, facts, err))
        return false;
    facts_guess(facts, FACT_N_HEADS, 1, NULL); /* where there are no layers */
    facts_guess(facts, FACT_D_HEAD, 2, NULL);
    guess_positions(file, facts);
    guess_context(file, facts);
    facts_guess(facts, FACT_SMEARED_KEYS, import_find(file, "smear") != NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        if (import_find(file, biases[i])) facts_guess(facts, FACT_BIASES, true, NULL);
    facts_guess(facts, FACT_BIASES, false, "the model has no biases, since the file holds none");
    if (!facts->has_config) guess_the_invisible(facts);
    return buffers_learn_rotation(file, facts, err);
}
