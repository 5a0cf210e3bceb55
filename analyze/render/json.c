#include <string.h>

#include "analyze/render/render.h"

static void write_cell(JsonWriter *json, const char *key, Cell cell) {
    switch (cell.kind) {
    case CELL_UNDEFINED: json_null(json, key); break;
    case CELL_NUMBER: json_number(json, key, cell.number); break;
    case CELL_INTEGER: json_integer(json, key, (int64_t)cell.number); break;
    case CELL_BOOL: json_bool(json, key, cell.number != 0); break;
    case CELL_TEXT: json_string(json, key, cell.text); break;
    }
}

static void write_table(JsonWriter *json, const Finding *table) {
    json_open_array(json, table->name);
    for (size_t r = 0; r < finding_rows(table); r++) {
        json_open_object(json, NULL);
        for (size_t c = 0; c < table->n_columns; c++)
            if (is_public(table->columns[c].name))
                write_cell(json, table->columns[c].name, table->cells[r * table->n_columns + c]);
        json_close_object(json);
    }
    json_close_array(json);
}

static void write_labels(JsonWriter *json, const char *key, const char *const *labels, int count) {
    json_open_array(json, key);
    for (int i = 0; i < count; i++)
        json_string(json, NULL, labels ? labels[i] : arena_format(json->text->arena, "%d", i));
    json_close_array(json);
}

static void write_heat_map(JsonWriter *json, const char *name, const HeatMap *map) {
    json_open_object(json, name);
    json_string(json, "row_axis", map->row_axis);
    json_string(json, "column_axis", map->column_axis);
    write_labels(json, "rows", map->row_labels, map->n_rows);
    write_labels(json, "columns", map->column_labels, map->n_columns);
    json_open_array(json, "values");
    const double *value = map->values;
    for (int r = 0; r < map->n_rows; r++) {
        json_open_array(json, NULL);
        for (int c = 0; c < map->n_columns; c++) json_number(json, NULL, *value++);
        json_close_array(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void write_sentences(JsonWriter *json, const Findings *findings, const char *list) {
    json_open_array(json, list);
    for (const Finding *f = findings->first; f; f = f->next)
        if (f->kind == FINDING_SENTENCE && strcmp(f->name, list) == 0)
            json_string(json, NULL, f->title);
    json_close_array(json);
}

void render_json(JsonWriter *json, const char *key, const Findings *findings) {
    static const char *const ALWAYS[] = {"summary", "notes", "assumptions"};
    json_open_object(json, key);
    for (const Finding *f = findings->first; f; f = f->next) {
        if (!is_public(f->name)) continue;
        if (f->kind == FINDING_SCALAR) write_cell(json, f->name, f->value);
        if (f->kind == FINDING_TABLE) write_table(json, f);
        if (f->kind == FINDING_HEAT_MAP) write_heat_map(json, f->name, &f->map);
        if (f->kind == FINDING_SENTENCE && f == findings_find(findings, f->kind, f->name))
            write_sentences(json, findings, f->name);
    }
    for (size_t i = 0; i < COUNT_OF(ALWAYS); i++)
        if (!findings_find(findings, FINDING_SENTENCE, ALWAYS[i]))
            write_sentences(json, findings, ALWAYS[i]);
    json_close_object(json);
}
