
static int all_finite(const double *numbers, int count)
{
    int finite = 1;
    for (int i = 0; i < count; i++)
        finite &= fabs(numbers[i]) < HUGE_VAL;
    return finite;
}

int ${name}_decision(const double *x, double *values)
{
    if (!all_finite(x, N_FEATURES))
        return -1;
    compute_values(x, values);
    return all_finite(values, N_VALUES) ? 0 : -1;
}

#if REGRESS
double ${name}_predict(const double *x)
{
    double value;
    return ${name}_decision(x, &value) ? (double)NAN : value;
}
#elif N_CLASSES == 0
int ${name}_predict(const double *x)
{
    double value;
    return ${name}_decision(x, &value) ? 0 : value > 0 ? 1 : -1;
}
#elif N_CLASSES == 2
int ${name}_predict(const double *x)
{
    double value;
    return ${name}_decision(x, &value) ? -1 : value >= 0;
}
#else
/* Each pair votes, and the first class with the most votes wins. */
int ${name}_predict(const double *x)
{
    double values[N_VALUES];
    int votes[N_CLASSES] = {0}, pair = 0, winner = 0;
    if (${name}_decision(x, values))
        return -1;
    for (int i = 0; i < N_CLASSES; i++) {
        for (int j = i + 1; j < N_CLASSES; j++) {
            const int won = values[pair++] > 0;
            votes[i] += won;
            votes[j] += !won;
        }
        if (votes[i] > votes[winner])
            winner = i;
    }
    return winner;
}
#endif

#if CALIBRATED
/* Within a pair, the probability of the class that a positive value favours. */
static double pair_probability(const double *values, int pair)
{
    const double p = 1 / (1 + exp(-(slope[pair] * values[pair] + offset[pair])));
    return fmin(fmax(p, PROBABILITY_FLOOR), 1 - PROBABILITY_FLOOR);
}

#if N_CLASSES == 2
static void couple(const double *values, double *p)
{
    p[1] = pair_probability(values, 0);
    p[0] = 1 - p[1];
}
#else
/* The second method of Wu, Lin and Weng (2004): p is proportional to the solution of
 * (Q + 11') p = 1. The matrix is positive definite, so elimination needs no pivoting. */
static void couple(const double *values, double *p)
{
    double a[N_CLASSES][N_CLASSES], total = 0;
    int pair = 0;
    for (int i = 0; i < N_CLASSES; i++)
        a[i][i] = p[i] = 1;
    for (int i = 0; i < N_CLASSES; i++)
        for (int j = i + 1; j < N_CLASSES; j++) {
            const double first = pair_probability(values, pair++), second = 1 - first;
            a[i][i] += second * second;
            a[j][j] += first * first;
            a[i][j] = 1 - first * second;
        }
    for (int i = 0; i < N_CLASSES; i++)
        for (int j = i + 1; j < N_CLASSES; j++) {
            const double factor = a[i][j] / a[i][i];
            for (int k = j; k < N_CLASSES; k++)
                a[j][k] -= factor * a[i][k];
            p[j] -= factor * p[i];
        }
    for (int i = N_CLASSES - 1; i >= 0; i--) {
        for (int j = i + 1; j < N_CLASSES; j++)
            p[i] -= a[i][j] * p[j];
        p[i] = fmax(p[i] / a[i][i], PROBABILITY_FLOOR * PROBABILITY_FLOOR);
        total += p[i];
    }
    for (int i = 0; i < N_CLASSES; i++)
        p[i] /= total;
}
#endif

int ${name}_probabilities(const double *x, double *probabilities)
{
    double values[N_VALUES];
    if (${name}_decision(x, values))
        return -1;
    couple(values, probabilities);
    return 0;
}
#endif

#endif
