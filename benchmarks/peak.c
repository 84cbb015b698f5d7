/* Prints how many float32 multiply-adds one core can do in a second. Independent chains
 * hide the latency of the instruction, and nothing is loaded or stored. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 5000000, TRIES = 10 };

typedef float vector __attribute__((vector_size(4 * LANES)));
static volatile vector operand, sink;

int main(void) {
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        vector a = operand, sums[CHAINS];
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = operand;
        clock_t start = clock();
        for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
            for (int chain = 0; chain < CHAINS; chain++) sums[chain] += a * sums[chain];
        }
        for (int chain = 0; chain < CHAINS; chain++) sink = sums[chain];
        double rate = 1.0 * STEPS * CHAINS * LANES * CLOCKS_PER_SEC / (clock() - start);
        if (rate > best) best = rate;
    }
    printf("%.0f\n", best);
    return 0;
}
