/* Loops over dense float64 vectors, on the best instructions that the machine has. A sum is taken
 * in eight interleaved parts whatever those are, so machines with a fused multiply-add agree. */
#ifndef HEADLIGHT_LINALG_VECTOR_H
#define HEADLIGHT_LINALG_VECTOR_H

typedef struct {
    /* to = a * x + b * y. It may be either of them. */
    void (*mix)(double *to, double a, const double *x, double b, const double *y, int n);

    /* to = (x - shift) * scale * gains, where NULL gains are 1. It may be x. */
    void (*stretch)(double *to, const double *x, double shift, double scale, const double *gains,
                    int n);

    /* The sum of x, and of (x - centre) (y - centre). */
    double (*sum)(const double *x, int n);
    double (*dot)(const double *x, const double *y, double centre, int n);

    /* NaNs are passed over; -infinity if nothing else is there. */
    double (*largest)(const double *x, int n);

    /* The sum of exp(x - shift), where no x is far above the shift. The terms go to `each`, which
     * may be x or NULL. They are good to two units in the last place, and are 0 below 1e-308. */
    double (*exponentials)(const double *x, double shift, int n, double *each);

    /* The sum of min(x, limit); and of -x log x, for x from 0 to 1. */
    double (*sum_below)(const double *x, double limit, int n);
    double (*entropy)(const double *x, int n);
} VectorKernels;

const VectorKernels *vectors(void);

/* For tests: all that this machine can run, the fastest first. All but the last are fused. */
enum { MAX_VECTOR_KERNELS = 3 };
int available_vectors(const VectorKernels *all[MAX_VECTOR_KERNELS]);

#endif
