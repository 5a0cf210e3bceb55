#include "analyze/measure/criterion.h"

#include <math.h>

#include "analyze/linalg/vector.h"

const char *const CRITERION_NAMES[] = {"loss", "kl", "logit_difference", NULL};
const char *const CRITERION_WORDS[] = {"loss", "KL divergence", "logit difference"};

/* sum p (log p - log q), where log p[o] = intact[o] - intact[0] + log p[0]. */
static double divergence(const double *logits, const double *intact, int n) {
    enum { AT_ONCE = 256 };
    const VectorKernels *by = vectors();
    double log_p = -cross_entropy(intact, n, 0) - intact[0],
           log_q = -cross_entropy(logits, n, 0) - logits[0], sum = 0;
    double p[AT_ONCE], gaps[AT_ONCE];
    for (int o = 0; o < n; o += AT_ONCE) {
        int count = n - o < AT_ONCE ? n - o : AT_ONCE;
        by->exponentials(intact + o, -log_p, count, p);
        by->mix(gaps, 1, intact + o, -1, logits + o, count);
        by->stretch(gaps, gaps, log_q - log_p, 1, NULL, count);
        sum += by->dot(p, gaps, 0, count);
    }
    return sum;
}

static int best_but(const double *logits, int n, int target) {
    int best = target;
    for (int o = 0; o < n; o++)
        if (o != target && (best == target || logits[o] > logits[best])) best = o;
    return best;
}

static int rival_of(Criterion criterion, const double *intact, int n, int target) {
    return criterion.has_rival ? criterion.rival : best_but(intact, n, target);
}

double criterion_cost(Criterion criterion, const double *logits, const double *intact, int n,
                      int target) {
    switch (criterion.kind) {
    case CRITERION_LOSS: break;
    case CRITERION_KL: return divergence(logits, intact, n);
    case CRITERION_LOGIT_DIFFERENCE:
        return logits[rival_of(criterion, intact, n, target)] - logits[target];
    }
    return cross_entropy(logits, n, target);
}

void criterion_gradient(Criterion criterion, const double *logits, const double *intact, int n,
                        int target, double *dlogits) {
    if (criterion.kind == CRITERION_LOGIT_DIFFERENCE) {
        int rival = rival_of(criterion, intact, n, target);
        for (int o = 0; o < n; o++) dlogits[o] = (o == rival) - (o == target);
        return;
    }
    softmax(logits, n, dlogits);
    if (criterion.kind == CRITERION_LOSS) {
        dlogits[target] -= 1;
        return;
    }
    double log_p = -cross_entropy(intact, n, 0) - intact[0];
    for (int o = 0; o < n; o++) dlogits[o] -= exp(intact[o] + log_p);
}
