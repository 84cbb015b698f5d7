
/* The work goes BLOCK support vectors at a time, and the inner loops run across those vectors, so
 * that a compiler can use vector registers without reordering any arithmetic. Each class is padded
 * to a multiple of LANES vectors, with coefficients of zero.
 *
 * A "measure" is the squared distance if BY_DISTANCE, and otherwise the dot product. It is
 * a term of the query, plus a term of the vector, plus their products. */

#define N_LISTED (N_DENSE + N_DIRECT)

#if SCALE_FREE
/* No common factor changes this kernel, so the vectors were multiplied by UNIT, which keeps their
 * squares in range. A query that is clipped is still so much longer than they are as to give 0. */
static double in_units(double entry)
{
    entry *= UNIT;
    entry = entry < LARGEST_QUERY_ENTRY ? entry : LARGEST_QUERY_ENTRY;
    return entry > -LARGEST_QUERY_ENTRY ? entry : -LARGEST_QUERY_ENTRY;
}
#else
#define in_units(entry) (entry)
#endif

#if EXPONENTIALS
/* t[i] = exp(factor * t[i]) for a product <= 0, to an absolute error of 1e-15. A call to the maths
 * library would keep the loop from being vectorised. */
static void exponentials(double factor, double *t, int count)
{
    /* The result is 2^power = whole * 2^r, with |r| <= 1/2. Three short loops outrun one. */
    double whole[BLOCK];
    for (int i = 0; i < count; i++) {
        const double power = t[i] * (factor * 1.4426950408889634);
        t[i] = power > -900 ? power : -900;
    }
    for (int i = 0; i < count; i++) {
        const int32_t exponent = (int32_t)(t[i] + 1023.5);
        const uint64_t bits = (uint64_t)(uint32_t)exponent << 52;
        memcpy(&whole[i], &bits, sizeof bits);
        t[i] -= exponent - 1023;
    }
    /* The polynomial interpolates 2^r at 0 and at ten Chebyshev points. */
    for (int i = 0; i < count; i++) {
        const double r = t[i], r2 = r * r, r4 = r2 * r2;
        const double low = (1 + r * 0.6931471805599462)
            + r2 * (0.24022650695910075 + r * 0.05550410866465167);
        const double middle = (0.009618129107618665 + r * 0.0013333558200794592)
            + r2 * (1.5403530424776529e-4 + r * 1.5252672924850737e-5);
        const double high = (1.3215451633221434e-6 + r * 1.0205905413765595e-7)
            + r2 * 7.070977866508139e-9;
        t[i] = whole[i] * (low + r4 * (middle + r4 * high));
    }
}
#endif

/* Turns the measures m of `count` vectors into kernel values. For a distance between rows that are
 * not centred, the terms are their squared norms. */
static void apply_kernel(double *m, int count, double query_term, const double *vector_terms)
{
    (void)query_term, (void)vector_terms;
$kernel_map
}

#if N_DENSE
/* v holds `count` values for each feature in turn. Four at a time spare loads and stores of m. */
static void add_dense(const double *z, const double *v, int count, double *m)
{
    int f = 0;
    for (; f + 4 <= N_DENSE; f += 4, v += 4 * count) {
        const double *v1 = v + count, *v2 = v1 + count, *v3 = v2 + count;
        for (int i = 0; i < count; i++)
            m[i] += (v[i] * z[f] + v1[i] * z[f + 1]) + (v2[i] * z[f + 2] + v3[i] * z[f + 3]);
    }
    for (int i = 0; i < count; i++)
        for (int last = 0; last < N_DENSE % 4; last++)
            m[i] += v[last * count + i] * z[f + last];
}
#endif

#if N_DIRECT
/* These features are so large that expanding their squares would lose the distance. */
static void add_direct(const double *z, const double *v, int count, double *m)
{
    for (int f = 0; f < N_DIRECT; f++, v += count)
        for (int i = 0; i < count; i++)
            m[i] += (v[i] - z[f]) * (v[i] - z[f]);
}
#endif

#if N_POSTINGS
/* The other features are mostly zero. A block lists those in which it has entries, and for each
 * one the entries and their vectors, so that a zero in x skips them all. */
static void add_sparse(const double *x, int block, double *m)
{
    for (int32_t list = block_start[block]; list < block_start[block + 1]; list++) {
        const double value = in_units(x[list_feature[list]]);
        if (value != 0)
            for (int32_t p = list_start[list]; p < list_start[list + 1]; p++)
                m[posting_vector[p]] += value * posting_entry[p];
    }
}
#endif

/* Writes the listed features to z, standardised, and returns the query's term. */
static double prepare_query(const double *x, double *z)
{
    double term = 0;
#if N_LISTED
    for (int d = 0; d < N_LISTED; d++) {
        z[d] = (in_units(x[feature[d]]) - centre[d]) * scale[d];
        if (BY_DISTANCE && d < N_DENSE)
            term += z[d] * z[d];
    }
#else
    (void)x, (void)z;
#endif
#if WEIGHTED
    for (int f = 0; f < N_FEATURES; f++)
        term += weight[f] * x[f] * (BY_DISTANCE ? x[f] : 1);
#elif BY_DISTANCE && N_LISTED < N_FEATURES
    for (int run = 0; run <= N_LISTED; run++)
        for (int f = run ? run_end[run - 1] + 1 : 0; f < run_end[run]; f++)
            term += in_units(x[f]) * in_units(x[f]);
#endif
#if SCALE_FREE
    /* Underflow must not make a row of zeros out of one that is merely short. */
    for (int f = 0; f < N_FEATURES && term < LEAST_NONZERO_SQUARE; f++)
        if (x[f] != 0)
            term = LEAST_NONZERO_SQUARE;
#endif
    return term;
}

/* A dot product whose length is a multiple of LANES, which is 8. */
static double dot(const double *a, const double *b, int length)
{
    double sums[LANES] = {0};
    for (const double *end = a + length; a < end; a += LANES, b += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[lane] * b[lane];
    for (int lane = 0; lane < 2; lane++)
        sums[lane] = (sums[lane] + sums[lane + 2]) + (sums[lane + 4] + sums[lane + 6]);
    return sums[0] + sums[1];
}

/* Adds the weighted kernel values of `count` vectors of one class to that class's decision values.
 * c holds `count` coefficients against each other class in turn. */
static void add_weighted(int own, const double *c, const double *kernel, int count, double *values)
{
    for (int r = 0; r < N_COEF_ROWS; r++, c += count) {
        const int low = r < own ? r : own, high = r < own ? own : r + 1;
        values[low * N_COEF_ROWS - low * (low + 1) / 2 + high - 1] += dot(c, kernel, count);
    }
}

static void compute_values(const double *x, double *values)
{
    double z[N_LISTED + 1], m[BLOCK];
    const double query_term = prepare_query(x, z);
    int group = 0;
    memcpy(values, intercept, sizeof intercept);
    for (int first = 0; first < N_VECTORS; first += BLOCK) {
        const int count = N_VECTORS - first < BLOCK ? N_VECTORS - first : BLOCK;
        for (int i = 0; i < count; i++)
            m[i] = query_term + vector_term[first + i];
#if N_DENSE
        add_dense(z, dense + (size_t)first * N_DENSE, count, m);
#endif
#if N_DIRECT
        add_direct(z + N_DENSE, direct + (size_t)first * N_DIRECT, count, m);
#endif
#if N_POSTINGS
        add_sparse(x, first / BLOCK, m);
#endif
        apply_kernel(m, count, query_term, vector_term + first);
        for (int i = 0; i < count;) {
            const int left = group_end[group] - first;
            const int end = left < count ? left : count;
            add_weighted(group, coef + (size_t)(first + i) * N_COEF_ROWS, m + i, end - i, values);
            group += end == left;
            i = end;
        }
    }
}
