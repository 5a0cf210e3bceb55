/* The sections of a model's page, in order. Each writes nothing where it does not apply. */
#ifndef HEADLIGHT_REPORT_SECTIONS_H
#define HEADLIGHT_REPORT_SECTIONS_H

#include "analyze/report/study.h"

/* `described` is from subject_describe. */
void section_header(Page *page, const Study *study, const Findings *described);

void section_circuit(Page *page, const Study *study);
void section_training(Page *page, const Study *study);
void section_sets(Page *page, const Study *study);

/* On the explorer's first example, for the cards. */
typedef struct {
    Analysis own;               /* of the shown heads */
    Analysis ruled[MOST_CARDS]; /* of each that has a faithful rule, on that rule */
} FirstPatterns;

bool section_attention(Page *page, const Study *study, FirstPatterns *first, Error *err);

void section_paths(Page *page, const Study *study);
void section_heads(Page *page, const Study *study, const FirstPatterns *patterns);
void section_composition(Page *page, const Study *study);

bool section_probes(Page *page, const Study *study, Error *err);
void section_loss(Page *page, const Study *study);
bool section_config(Page *page, const Study *study, Error *err);

/* What a user can ask of a sweep's page, as typed; each may be NULL. */
typedef struct {
    const char *measures, *axes, *formed;
} SweepChoices;

/* The whole of that page. */
bool sections_of_sweep(Page *page, const Request *request, SweepChoices choices, Error *err);

extern const Command REPORT_COMMAND;

#endif
