/* Prints the targets that the dispatcher offers, having run a leaf of each. */
#include <stdio.h>

#include "leaves.h"

int main(void) {
    const wm_target *targets[WM_MAX_TARGETS];
    const size_t count = wm_supported_targets(targets);
    const double x[16] = {3, 4};
    for (size_t i = 0; i < count; i++)
        if (targets[i]->float64->dot(x, x, 16) == 25) puts(targets[i]->name);
    return 0;
}
