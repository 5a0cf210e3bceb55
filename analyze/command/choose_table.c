#include <string.h>

#include "analyze/command/command.h"

static const char SCALARS[] = "scalars";

static const Finding *scalars_as_table(const Findings *findings, Error *err) {
    Findings spare = findings_new(findings->arena);
    Finding *table = findings_table(&spare, SCALARS, NULL, NULL);
    for (const Finding *f = findings->first; f; f = f->next)
        if (f->kind == FINDING_SCALAR) put_column(table, f->name, f->title, f->show);
    for (const Finding *f = findings->first; f; f = f->next)
        if (f->kind == FINDING_SCALAR) put_cells(table, f->value);
    end_row(table);
    return findings_ok(&spare, err) ? spare.first : NULL;
}

const Finding *choose_table(const Findings *findings, const char *name, Error *err) {
    if (!name) name = findings->main_table;
    Nearest nearest = {.word = name};
    Text names = text_new(findings->arena);
    for (const Finding *f = findings->first; f; f = f->next) {
        if (f->kind != FINDING_TABLE || !is_public(f->name)) continue;
        if (!name || strcmp(f->name, name) == 0) return f;
        nearest_offer(&nearest, f->name);
        text_printf(&names, "%s, ", f->name);
    }
    if (!name || strcmp(name, SCALARS) == 0) return scalars_as_table(findings, err);
    nearest_offer(&nearest, SCALARS);
    if (findings_ok(findings, err))
        error_set(err, STATUS_BAD_INPUT, "--table: there is no table %s (there are %s%s)%s", name,
                  text_string(&names), SCALARS, nearest_hint(&nearest).text);
    return NULL;
}
