#include "analyze/rules/share.h"

#include <math.h>

Share share_of(const Sample *sample, const double *attention, Place place, bool among) {
    double real = 0, even = 0, total = 0, reached = 0, all = 0;
    for (size_t i = 0; attention && place.in && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        double top = -INFINITY, n_in = 0, n_top = 0, to_in = 0, to_top = 0;
        for (size_t c = at->first; c < at->end; c++) {
            if (place.in[c] == 0) continue;
            double rank = place.order ? place.order[c] : 0;
            if (rank > top) n_top = to_top = 0;
            top = fmax(top, rank);
            n_in += 1;
            to_in += attention[c];
            n_top += rank == top;
            to_top += rank == top ? attention[c] : 0;
        }
        double choices = among ? n_in : n_sources(at), whole = among ? to_in : 1;
        all += at->weight;
        reached += n_top > 0 ? at->weight : 0;
        if (n_top == 0 || n_top == choices) continue;
        real += at->weight * to_top;
        even += at->weight * whole * n_top / choices;
        total += at->weight * whole;
    }
    return (Share){real / total, even / total, reached / all};
}

double attention_share(Arena *arena, const Sample *sample, const char *condition) {
    return share_of(sample, sample->attention,
                    (Place){.in = sample_values(arena, sample, condition)}, false)
        .real;
}

double lean_of(Share share) {
    return (share.real - share.even) / (share.real > share.even ? 1 - share.even : share.even);
}

double slope_lean(const Sample *sample, const double *slope) {
    double real = 0, most = 0;
    for (size_t i = 0; slope && i < sample->n_destinations; i++) {
        const Query *at = &sample->destinations[i];
        double mean = 0, top = -INFINITY;
        for (size_t c = at->first; c < at->end; c++) {
            real += at->weight * sample->attention[c] * slope[c];
            mean += slope[c] / (n_sources(at));
            top = fmax(top, slope[c]);
        }
        real -= at->weight * mean;
        most += at->weight * (top - mean);
    }
    return real / most;
}
