/* Times svm_predict and the exported model.c on the same rows, each given in its own layout.
 * Usage: run MODEL.libsvm QUERIES N_ROWS ANSWERS. Prints the seconds a row of each. */

#include <libsvm/svm.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MODEL_DECLARATIONS_ONLY
#include "model.c"

static struct svm_model *libsvm;
static struct svm_node **nodes;
static double *rows;

static double by_libsvm(size_t row) { return svm_predict(libsvm, nodes[row]); }
static double by_export(size_t row) { return model_predict(rows + row * MODEL_N_FEATURES); }

/* The best of three runs, each of as many passes over the rows as fill a twentieth of a second. */
static double seconds_a_row(double (*predict)(size_t), size_t n_rows, double *answers)
{
    double best = 1e300;
    for (int run = 0; run < 3; run++) {
        const clock_t start = clock();
        double seconds, calls = 0;
        do {
            for (size_t row = 0; row < n_rows; row++)
                answers[row] = predict(row);
            calls += n_rows;
            seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        } while (seconds < 0.05);
        best = seconds / calls < best ? seconds / calls : best;
    }
    return best;
}

static struct svm_node *nonzeros(const double *row)
{
    int count = 0;
    for (int f = 0; f < MODEL_N_FEATURES; f++)
        count += row[f] != 0;
    struct svm_node *first = malloc((count + 1) * sizeof *first), *node = first;
    for (int f = 0; f < MODEL_N_FEATURES; f++)
        if (row[f] != 0)
            *node++ = (struct svm_node){f + 1, row[f]};
    node->index = -1;
    return first;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    const size_t n_rows = strtoul(argv[3], NULL, 10), row_size = MODEL_N_FEATURES * sizeof *rows;
    FILE *input = fopen(argv[2], "rb"), *output = fopen(argv[4], "wb");
    double *answers = malloc(2 * n_rows * sizeof *answers);
    libsvm = svm_load_model(argv[1]);
    rows = malloc(n_rows * row_size);
    nodes = malloc(n_rows * sizeof *nodes);
    if (!input || !output || !libsvm || fread(rows, row_size, n_rows, input) != n_rows)
        return 1;
    for (size_t row = 0; row < n_rows; row++)
        nodes[row] = nonzeros(rows + row * MODEL_N_FEATURES);

    printf("%g\n", seconds_a_row(by_libsvm, n_rows, answers));
    printf("%g\n", seconds_a_row(by_export, n_rows, answers + n_rows));
    fwrite(answers, sizeof *answers, 2 * n_rows, output);
    return fclose(output);
}
