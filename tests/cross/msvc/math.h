/* Stands in for the Windows header. */
#define INFINITY ((float)(1e300 * 1e300))
