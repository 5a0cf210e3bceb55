#include "common/data/prose.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/machine.h"
#include "common/base/words.h"
#include "common/data/builder.h"
#include "common/format/utf8.h"

const char *const UNIT_CHOICES[] = {"characters", "bytes", "words", NULL};

enum { N_BYTES = 256 };

typedef struct {
    Arena *arena, *scratch;
    Mapping *file;
    TextUnit unit;
    Vocabulary vocabulary;
    const char **byte_names;    /* [N_BYTES] */
    size_t id_of_byte[N_BYTES]; /* for tokens of one byte: one more than the id, or 0 until met */
    bool skips_spaces;
    Prose *prose;
} Cutter;

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* The bytes of the space at `at`, or 0. Words also end at Unicode's other spaces. */
static size_t space_at(const char *at, const char *end) {
    if ((unsigned char)*at < 0x80) return is_space(*at);
    uint32_t code;
    size_t size = utf8_decode(at, end, &code);
    bool is_wide = code == 0xa0 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
                   code == 0x2029 || code == 0x202f || code == 0x3000;
    return is_wide ? size : 0;
}

/* Takes the next token off the text. False at the end. */
static bool take_token(const Cutter *cutter, Bytes *text, Bytes *token) {
    const char *at = text->data, *end = at + text->size;
    while (cutter->skips_spaces && at < end && is_space(*at)) at++;
    while (cutter->unit == UNIT_WORDS && at < end && space_at(at, end)) at += space_at(at, end);
    if (at == end) return false;
    uint32_t code;
    size_t size = cutter->unit == UNIT_CHARACTERS ? utf8_decode(at, end, &code) : 1;
    while (cutter->unit == UNIT_WORDS && at + size < end && !space_at(at + size, end)) size++;
    *token = (Bytes){at, size};
    if (cutter->unit == UNIT_CHARACTERS && *at == '\r') {
        *token = bytes_of("\n");
        size += at + 1 < end && at[1] == '\n';
    }
    *text = (Bytes){at + size, (size_t)(end - at) - size};
    return true;
}

static bool identify(Cutter *cutter, Bytes token, size_t *id, Error *err) {
    Vocabulary *vocabulary = &cutter->vocabulary;
    size_t *known = token.size == 1 ? &cutter->id_of_byte[(unsigned char)*token.data] : NULL;
    if (known && *known) {
        *id = *known - 1;
        return true;
    }
    if (cutter->unit == UNIT_BYTES)
        token = bytes_of(cutter->byte_names[(unsigned char)*token.data]);
    if (!vocabulary->given &&
        !vocabulary_learn(cutter->arena, cutter->scratch, vocabulary, token, id, err))
        return false;
    if (vocabulary->given) *id = vocabulary_find(vocabulary, token);
    if (*id != NAME_ABSENT) {
        if (known) *known = *id + 1;
        return true;
    }
    cutter->prose->n_unknown++;
    *id = vocabulary_find(vocabulary, bytes_of(UNKNOWN_TOKEN));
    return *id != NAME_ABSENT ||
           bad_input(err, "\"%s\" is not among the model's %zu tokens",
                     phrase_excerpt(token.data, token.size).text, vocabulary->count);
}

static bool cut(Cutter *cutter, const char *name, Error *err) {
    Bytes text = cutter->file->bytes, token;
    PackedInts *tokens = &cutter->prose->tokens;
    if (!machine_fits(text.size, name, err)) return false;
    if (cutter->unit != UNIT_BYTES) {
        if (!check_uncompressed(cutter->scratch, name, text, err)) return false;
        text = utf8_without_mark(text);
        if (!check_encoding(cutter->file, name, text, err)) return false;
    }
    *tokens = packed_new(cutter->arena, text.size);
    if (!arena_ok(cutter->arena, err) || !arena_ok(cutter->scratch, err)) return false;
    for (Bytes rest = text; take_token(cutter, &rest, &token);) {
        size_t id, line = 0;
        if (!identify(cutter, token, &id, err)) {
            for (Bytes before = {text.data, text.size - rest.size}; take_line(&before, &token);)
                line++;
            return error_in(err, "%s:%zu: ", name, line);
        }
        packed_append(tokens, (uint32_t)id);
        mapping_advance(cutter->file, token.size);
    }
    mapping_advance(cutter->file, SIZE_MAX);
    return true;
}

/* ---- Learnt names ---- */

typedef struct {
    const char *name;
    size_t count;
} Counted;

static int commonest_first(const void *left, const void *right) {
    const Counted *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->name, b->name);
}

/* <unknown> and the commonest of the other names, `size` at most. */
static bool keep_commonest(const Cutter *cutter, size_t size, Vocabulary *kept, Error *err) {
    const PackedInts *tokens = &cutter->prose->tokens;
    size_t count = cutter->vocabulary.count, id;
    Counted *names = arena_new(cutter->scratch, Counted, count);
    if (!names) return out_of_memory(err);
    for (size_t i = 0; i < count; i++) names[i].name = cutter->vocabulary.learnt[i];
    for (size_t i = 0; i < tokens->count; i++) names[packed_at(tokens, i)].count++;
    qsort(names, count, sizeof *names, commonest_first);
    bool ok =
        vocabulary_learn(cutter->arena, cutter->scratch, kept, bytes_of(UNKNOWN_TOKEN), &id, err);
    for (size_t i = 0; ok && i < count && kept->count < size; i++)
        ok = vocabulary_learn(cutter->arena, cutter->scratch, kept, bytes_of(names[i].name), &id,
                              err);
    return ok;
}

static bool settle_names(const Cutter *cutter, size_t size, Error *err) {
    Prose *prose = cutter->prose;
    const Vocabulary *all = &cutter->vocabulary;
    Vocabulary kept = size ? (Vocabulary){0} : *all;
    if (size && !keep_commonest(cutter, size, &kept, err)) return false;
    if (!size) size = kept.count;
    const uint32_t *sorted_ids;
    prose->d_vocab = (int)size;
    prose->names = vocabulary_sort(cutter->arena, cutter->scratch, &kept, size, &sorted_ids);
    size_t *kept_ids = arena_new(cutter->scratch, size_t, all->count);
    if (!prose->names || !kept_ids) return out_of_memory(err);
    for (size_t i = 0; i < all->count; i++)
        kept_ids[i] = vocabulary_find(&kept, bytes_of(all->learnt[i]));
    for (size_t i = 0; i < prose->tokens.count; i++) {
        size_t id = kept_ids[packed_at(&prose->tokens, i)];
        prose->n_unknown += id == NAME_ABSENT;
        packed_set(&prose->tokens, i, sorted_ids[id == NAME_ABSENT ? 0 : id]);
    }
    return true;
}

/* ---- Files and typed text ---- */

static const char **name_bytes(Arena *arena) {
    const char **names = arena_new(arena, const char *, N_BYTES);
    for (int b = 0; names && b < N_BYTES; b++)
        names[b] = arena_format(arena, b > 0 && b < 0x80 ? "%c" : "<0x%02X>", b);
    return names;
}

static bool tokenise(Cutter *cutter, const char *name, ProseOptions options, Error *err) {
    Prose *prose = cutter->prose;
    cutter->unit = options.unit;
    cutter->skips_spaces |= options.unit == UNIT_WORDS;
    if (options.unit == UNIT_BYTES) cutter->byte_names = name_bytes(cutter->arena);
    if (options.unit == UNIT_BYTES && !options.names)
        options = (ProseOptions){UNIT_BYTES, N_BYTES, cutter->byte_names};
    *prose = (Prose){.names = options.names, .d_vocab = options.d_vocab};
    vocabulary_give(cutter->scratch, &cutter->vocabulary, options.names, (size_t)options.d_vocab);
    if (!cut(cutter, name, err)) return false;
    if (prose->tokens.count == 0) return bad_input(err, "%s: there is no text", name);
    return options.names || settle_names(cutter, (size_t)options.d_vocab, err);
}

static uint64_t hash_prose(const Prose *prose) {
    Hasher hasher = hasher_new(names_hash(prose->names, (size_t)prose->d_vocab, 0));
    for (size_t i = 0; i < prose->tokens.count; i++)
        hasher_add(&hasher, &(uint32_t){packed_at(&prose->tokens, i)}, sizeof(uint32_t));
    return hasher_result(&hasher);
}

static bool from_mapping(Arena *arena, const char *name, Mapping *file, ProseOptions options,
                         Prose *prose, Error *err) {
    Arena scratch = {0};
    Cutter cutter = {.arena = arena, .scratch = &scratch, .file = file, .prose = prose};
    bool ok = tokenise(&cutter, name, options, err);
    if (ok) prose->hash = hash_prose(prose);
    arena_free(&scratch);
    return ok;
}

bool prose_parse(Arena *arena, const char *name, Bytes text, ProseOptions options, Prose *prose,
                 Error *err) {
    return from_mapping(arena, name, &(Mapping){.bytes = text}, options, prose, err);
}

bool prose_read(Arena *arena, const char *path, ProseOptions options, Prose *prose, Error *err) {
    Arena scratch = {0};
    Mapping file;
    bool ok = mapping_open(&scratch, &scratch, path, &file, err) &&
              from_mapping(arena, path, &file, options, prose, err);
    arena_free(&scratch);
    return ok;
}

static TextUnit unit_of(const char *const *names, int count) {
    if (count == N_BYTES && strcmp(names[N_BYTES - 1], "<0xFF>") == 0) return UNIT_BYTES;
    for (int i = 0; i < count; i++) {
        uint32_t code;
        size_t size = strlen(names[i]);
        bool stands_in = strcmp(names[i], UNKNOWN_TOKEN) == 0 || starts_with(names[i], "<unused");
        if (size > 0 && !stands_in && utf8_decode(names[i], names[i] + size, &code) != size)
            return UNIT_WORDS;
    }
    return UNIT_CHARACTERS;
}

/* As typed ids, so that it has the targets that they would have. */
static bool make_row(Arena *arena, Arena *scratch, const char *name, const Prose *prose,
                     DatasetOptions options, Dataset *row, Error *err) {
    Text ids = text_new(scratch);
    for (size_t i = 0; i < prose->tokens.count; i++)
        text_printf(&ids, "%s%u", i ? " " : "", packed_at(&prose->tokens, i));
    options.header = options.index = ANSWER_NO;
    options.cells = CELLS_IDS;
    options.separator = SEPARATOR_ANY;
    return arena_ok(scratch, err) &&
           dataset_parse(arena, name, (Bytes){ids.data, ids.size}, &options, row, err);
}

bool prose_parse_row(Arena *arena, const char *name, const char *text,
                     const DatasetOptions *options, Dataset *row, Error *err) {
    const char *const *names = options->token_names;
    if (!names)
        return bad_input(err, "%s: the model's tokens have no names to spell it with", name);
    Arena scratch = {0};
    Prose prose;
    Cutter cutter = {.arena = &scratch,
                     .scratch = &scratch,
                     .file = &(Mapping){.bytes = bytes_of(text)},
                     .skips_spaces = true,
                     .prose = &prose};
    for (int i = 0; i < options->d_vocab; i++) cutter.skips_spaces &= !is_space(*names[i]);
    ProseOptions how = {unit_of(names, options->d_vocab), options->d_vocab, names};
    bool ok = tokenise(&cutter, name, how, err);
    if (ok && prose.tokens.count > (size_t)options->n_ctx)
        ok = bad_input(err, "%s: the text has %zu %s, but the model's n_ctx is %d; shorten it",
                       name, prose.tokens.count, UNIT_CHOICES[how.unit], options->n_ctx);
    ok = ok && make_row(arena, &scratch, name, &prose, *options, row, err);
    arena_free(&scratch);
    return ok;
}
