/* Apart from avx512.c, so that the tests can build this shape on a machine without AVX-512. */
#define LANES 16
#define BLOCK_ROWS 8
#define BLOCK_VECTORS 3
