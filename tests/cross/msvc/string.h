/* Stands in for the Windows header. */
#include <stddef.h>
void *memcpy(void *destination, const void *source, size_t size);
