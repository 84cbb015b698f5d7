/* A support vector machine, exported by widemargin.
 *
 * ${summary}
 *
 * This is C99 and needs only the maths library. Compile it with -O3, which vectorises it; a flag
 * such as -march=native widens the vectors. The functions allocate nothing and keep no state, so
 * any number of threads may call them. A call needs about ${stack} KiB of stack.
 *
 * For a header, in C or C++, define ${NAME}_DECLARATIONS_ONLY and include this file.
 */

#define ${NAME}_N_FEATURES ${n_features}
#define ${NAME}_N_VALUES ${n_values}
#define ${NAME}_N_CLASSES ${n_classes}

#ifdef __cplusplus
extern "C" {
#endif

/* x is one row of N_FEATURES numbers, in the units of the training data. A row is invalid if it
 * holds NaN or infinity, or if its decision values overflow. */

/* Writes N_VALUES decision values. With over two classes there is one for each pair (0, 1),
 * (0, 2), ... (1, 2), ..., positive for the first of the pair. Returns 0, or -1 if x is invalid. */
int ${name}_decision(const double *x, double *values);
${declarations}
#ifdef __cplusplus
}
#endif

#ifndef ${NAME}_DECLARATIONS_ONLY

#include <math.h>
#include <stdint.h>
#include <string.h>

#define N_FEATURES ${NAME}_N_FEATURES
#define N_VALUES ${NAME}_N_VALUES
#define N_CLASSES ${NAME}_N_CLASSES
