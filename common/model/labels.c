#include "common/model/labels.h"

#include <inttypes.h>
#include <string.h>

const char *labels_names_json(Arena *arena, const char *const *names, int count) {
    if (!names || count >= MAX_JSON_VALUES) return NULL;
    Text text = text_new(arena);
    json_strings(&(JsonWriter){.text = &text}, NULL, (StringList){names, (size_t)count});
    return text_string(&text);
}

bool labels_write(Arena *arena, const ModelSpec *spec, const CheckpointLabels *labels,
                  TensorFile *file, Error *err) {
    Text model = text_new(arena);
    spec_write_json(&model, spec);
    const MetadataEntry all[] = {
        {"model", text_string(&model)},
        {"step", arena_format(arena, "%" PRId64, labels->step)},
        {"task", labels->task},
        {"token_names", labels_names_json(arena, labels->token_names, spec->d_vocab)},
        {"output_names", labels_names_json(arena, labels->output_names, spec->d_vocab_out)},
    };
    MetadataEntry *present = arena_new(arena, MetadataEntry, COUNT_OF(all));
    if (!arena_ok(arena, err)) return false;
    file->metadata = present;
    file->n_metadata = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].value) present[file->n_metadata++] = all[i];
    return true;
}

/* The entry as JSON of that type, or NULL with the error set. */
static const Value *read_entry(Arena *scratch, const TensorFile *file, const char *key,
                               ValueType type, Error *err) {
    const char *text = tensor_file_metadata(file, key);
    if (!text) {
        error_set(err, STATUS_BAD_INPUT,
                  "this is not a weights file, since its metadata has no %s; a run's "
                  "weights are in model.safetensors",
                  key);
        return NULL;
    }
    const Value *value = json_parse(scratch, key, bytes_of(text), err);
    if (!value || value->type == type) return value;
    error_set(err, STATUS_BAD_INPUT, "the metadata's %s is not %s", key, value_type_name(type));
    return NULL;
}

static bool read_names(Arena *scratch, const TensorFile *file, const char *key, Facts *facts,
                       Fact size, const char *const **names, Error *err) {
    if (!tensor_file_metadata(file, key)) return true;
    const Value *list = read_entry(scratch, file, key, VALUE_ARRAY, err);
    if (!list || !facts_learn(facts, size, (double)list->count, key, err)) return false;
    const char **copies = arena_new(facts->arena, const char *, list->count);
    if (!copies) return out_of_memory(err);
    for (size_t i = 0; i < list->count; i++) {
        const Value *name = list->items[i];
        if (name->type != VALUE_STRING) return bad_input(err, "%s must all be strings", key);
        copies[i] = arena_copy(facts->arena, name->string, name->count);
    }
    *names = copies;
    return arena_ok(facts->arena, err);
}

bool labels_read(Arena *scratch, const TensorFile *file, Facts *facts, CheckpointLabels *labels,
                 Error *err) {
    const Value *model = read_entry(scratch, file, "model", VALUE_TABLE, err);
    const Value *step = model ? read_entry(scratch, file, "step", VALUE_INTEGER, err) : NULL;
    if (!step || !facts_learn_json(facts, model, "the file", err)) return false;
    facts->has_config = true;
    const char *task = tensor_file_metadata(file, "task");
    *labels = (CheckpointLabels){
        .step = step->integer, .task = task ? arena_copy(facts->arena, task, strlen(task)) : NULL};
    return labels_read_names(scratch, file, facts, labels, err);
}

bool labels_read_names(Arena *scratch, const TensorFile *file, Facts *facts,
                       CheckpointLabels *labels, Error *err) {
    return read_names(scratch, file, "token_names", facts, FACT_D_VOCAB, &labels->token_names,
                      err) &&
           read_names(scratch, file, "output_names", facts, FACT_D_VOCAB_OUT, &labels->output_names,
                      err);
}
