/* Linear maps, and reading the stream through its norm. */
#include "train/step/pass.h"

void linear_forward(const Pass *pass, Linear map, Matrix y, Matrix x, Matrix start) {
    pass->kernels->multiply(&(Product){y, map.w, x, .start = start, .bias = map.b});
}

/* dW += dy x^T,  db += dy summed over the columns,  dx = start + W^T dy */
void linear_backward(const Pass *pass, Linear map, Linear dmap, Matrix dy, Matrix x, Matrix dx,
                     Matrix start) {
    Matrix x_t = {pass->input_t.data, dy.columns, x.rows, pass->input_t.stride};
    pass->kernels->transpose(x_t, used(x, dy.columns));
    Matrix so_far = pass->first_chunk ? (Matrix){0} : dmap.w;
    pass->kernels->multiply(&(Product){dmap.w, dy, x_t, .start = so_far});
    pass->kernels->add_tiles(dmap.b, dy);
    pass->kernels->multiply(&(Product){dx, map.w, dy, .start = start, .transposed = true});
}

/* n = c / sigma, where c is x, less its mean if centred, and sigma^2 = mean(c^2) + epsilon. */
void norm_forward(const Pass *pass, const Stream *in, int columns) {
    if (!pass->plan->normed) return;
    pass->kernels->norm(in->n, in->inverse_sigma, used(in->x, columns), pass->plan->centred,
                        (float)spec_norm_epsilon(&pass->plan->spec));
}

void read_forward(const Pass *pass, Linear map, Matrix y, const Stream *in) {
    norm_forward(pass, in, y.columns);
    linear_forward(pass, map, y, in->n, (Matrix){0});
}

/* Through the norm, dx += (dn - mean(dn) - n mean(dn n)) / sigma; mean(dn) only if centred. */
void read_backward(const Pass *pass, Linear map, Linear dmap, Matrix dy, const Stream *in,
                   Matrix dx) {
    if (!pass->plan->normed) {
        linear_backward(pass, map, dmap, dy, in->x, dx, dx);
        return;
    }
    Matrix n = used(in->n, dy.columns), dn = used(pass->dn, dy.columns);
    linear_backward(pass, map, dmap, dy, n, dn, (Matrix){0});
    pass->kernels->column_dots(pass->dots, dn, n, (Matrix){0});
    pass->kernels->norm_backward(dx, dn, n, in->inverse_sigma, pass->dots, pass->plan->centred);
}
