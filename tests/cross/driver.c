/* Calls the leaves of the target TESTED for a test in another process, perhaps on another CPU.
 *
 * A request is three int64 values (float64 or not, the leaf, the number of arguments), then each
 * argument as an int64 size and that many bytes. A size of -1 is NULL. The reply is a double, for
 * the result, and then every argument's bytes as the leaf left them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "leaves.h"

enum { MAX_ARGUMENTS = 16, MAX_LINES = 16, SKEW = 8 };
#define N(i) ((size_t) * (int64_t *)a[i])
#define D(i) (*(double *)a[i])

/* The first 64-byte boundary in `bytes`, whose distance is left in its first byte. */
static void *aligned(char *bytes) { return bytes + (*bytes = (char)(64 - (size_t)bytes % 64)); }

static void map(const wm_leaves *t, const char *name, wm_tile tile) {
    const wm_map *found = t->maps;
    while (strcmp(found->name, name)) found++;
    found->apply(&tile);
}

static double call(const wm_leaves *t, int64_t leaf, void **a) {
    switch (leaf) {
    case 0: return (double)t->lanes;
    case 1: return (double)t->width;
    case 2: map(t, a[0], (wm_tile){a[1], N(2), N(3), a[4], a[5], (unsigned)N(6)}); break;
    case 3: t->dense_product(a[0], N(1), N(2), N(3), a[4], N(5), a[6], a[7], a[8], N(9)); break;
    case 4: t->sparse_product(a[0], a[1], a[2], N(3), a[4], a[5], a[6], a[7], a[8]); break;
    case 5: t->weigh(a[0], a[1], N(2), a[3], a[4], N(5)); break;
    case 6: t->step(a[0], a[1], a[2], a[3], D(4), N(5), a[6]); break;
    case 7: return (double)t->partner(a[0], a[1], a[2], D(3), D(4), D(5), N(6));
    case 8: return t->dot(a[0], a[1], N(2));
    case 9: t->axpy(D(0), a[1], a[2], N(3)); break;
    case 10: t->scatter(D(0), a[1], a[2], N(3), a[4]); break;
    case 11: t->chains(a[0], a[1], a[2], N(3), a[4], a[5]); break;
    case 12: t->stream(a[0], N(1), a[2], aligned(a[3]), N(4)); break;
    case 13: t->transpose(a[0], N(1), N(2), N(3), aligned(a[4]), N(5), (int)N(6)); break;
    case 14: {
        const float *lines[MAX_LINES];
        for (size_t i = 0; i < N(1); i++) lines[i] = (const float *)a[0] + i * N(2);
        t->accumulate(lines, N(1), N(2), a[3], a[4], a[5], a[6]);
        break;
    }
    case 15: t->fetch(a[0], N(1)); break;
    default: abort();
    }
    return 0;
}

static void receive(void *bytes, int64_t size) {
    if (fread(bytes, 1, (size_t)size, stdin) != (size_t)size) exit(0);
}

int main(void) {
    for (;;) {
        int64_t header[3], sizes[MAX_ARGUMENTS];
        void *arguments[MAX_ARGUMENTS];
        receive(header, sizeof header);
        for (int i = 0; i < header[2]; i++) {
            receive(&sizes[i], sizeof *sizes);
            /* Off the vector alignment, and ending where AddressSanitizer's guard begins. */
            arguments[i] = sizes[i] < 0 ? NULL : (char *)malloc((size_t)sizes[i] + SKEW) + SKEW;
            if (arguments[i]) receive(arguments[i], sizes[i]);
        }
        const wm_leaves *table = header[0] ? TESTED.float64 : TESTED.float32;
        const double result = call(table, header[1], arguments);
        fwrite(&result, sizeof result, 1, stdout);
        for (int i = 0; i < header[2]; i++) {
            if (!arguments[i]) continue;
            fwrite(arguments[i], 1, (size_t)sizes[i], stdout);
            free((char *)arguments[i] - SKEW);
        }
        fflush(stdout);
    }
}
