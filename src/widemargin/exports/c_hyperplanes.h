
/* values = weights (x - centre) + intercept. The centre keeps large offsets out of the sum. */
static void compute_values(const double *x, double *values)
{
    for (int v = 0; v < N_VALUES; v++) {
        const double *weight = weights + (size_t)v * N_FEATURES;
        double sum = 0;
        for (int f = 0; f < N_FEATURES; f++)
            sum += weight[f] * (x[f] - centre[f]);
        values[v] = sum + intercept[v];
    }
}
