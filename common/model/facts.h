/* What is known so far of a model that is being opened, and who says so. The user, a config in
 * the file and the tensors' shapes each add facts, and may not contradict one another. */
#ifndef HEADLIGHT_MODEL_FACTS_H
#define HEADLIGHT_MODEL_FACTS_H

#include "common/format/json.h"
#include "common/model/spec.h"

/* One for each field of ModelSpec but the clamps. */
typedef enum {
    FACT_N_LAYERS,
    FACT_N_HEADS,
    FACT_D_MODEL,
    FACT_D_HEAD,
    FACT_N_CTX,
    FACT_D_VOCAB,
    FACT_D_VOCAB_OUT,
    FACT_NORMALIZATION,
    FACT_POSITIONS,
    FACT_SMEARED_KEYS,
    FACT_BIASES,
    /* The options of format 2. A file states one only where the model needs it. */
    FACT_MASK,
    FACT_ATTENTION_SCALE,
    FACT_NORM_EPSILON,
    FACT_ROTARY_BASE,
    N_FACTS,
    FIRST_OPTION = FACT_MASK
} Fact;

enum { MAX_ALTERNATIVES = 8 };

typedef struct {
    Arena *arena;
    ModelSpec spec;               /* 0 where unknown */
    const char *sources[N_FACTS]; /* "--set", "embed.W_E"; NULL while unknown */
    const Value *clamps;          /* the file's list, to be read once the sizes are known */
    bool any_context;             /* no weight depends on n_ctx, so the first word on it stands */
    bool has_config;              /* the file states its settings */
    bool adjacent_pairs;          /* its rotation pairs coordinates 2j and 2j + 1 */
    bool is_bridge;               /* it is from TransformerLens 4 */
    bool fused_by_head;           /* a fused matrix has each head's Q, K and V in turn */
    bool all_given; /* the facts came from the config of a run that starts from the file */
    const char *alternatives[MAX_ALTERNATIVES]; /* see facts_suggest */
    size_t n_alternatives;
    const char **assumptions;
    size_t n_assumptions, capacity;
} Facts;

/* The config's name for it, without "model.". */
const char *fact_name(Fact fact);

/* A size, a choice's index or a real option, with its default filled in. */
double fact_number(const ModelSpec *spec, Fact fact);

/* Refuses a value that differs from what is known. Of an option of format 2, 0 is the default. */
bool facts_learn(Facts *facts, Fact fact, double value, const char *source, Error *err);

/* The same for the mask, whose text must last as long as the facts. */
bool facts_learn_mask(Facts *facts, StringList mask, const char *source, Error *err);

/* The same from a key and a TOML or JSON value, and from the user's "model.KEY=VALUE". */
bool facts_learn_value(Facts *facts, const char *key, const Value *value, const char *source,
                       Error *err);
bool facts_learn_setting(Facts *facts, const char *setting, Error *err);

/* Learns from the members of spec_write_json's object. An option that it omits is the default. */
bool facts_learn_json(Facts *facts, const Value *model, const char *source, Error *err);

/* Settles a fact if it is still unknown, and then records the sentence, if there is one. Returns
 * whether it was. */
bool facts_guess(Facts *facts, Fact fact, int value, const char *assumption);
void facts_assume(Facts *facts, const char *assumption);

/* Records a setting that would overturn a guess, and that data can tell from it. */
void facts_suggest(Facts *facts, const char *setting);

void facts_from_spec(Facts *facts, const ModelSpec *spec, const char *source);

/* Whether the model differs from one with this option of format 2 at its default. */
bool spec_needs(const ModelSpec *spec, Fact option);

/* The oldest format of weights file that holds the model: 2 if it needs any such option or has a
 * clamp. */
int spec_format(const ModelSpec *spec);

/* Appends the spec as a JSON object, less the options that it does not need. */
void spec_write_json(Text *text, const ModelSpec *spec);

#endif
