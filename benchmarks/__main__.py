"""Measure widemargin beside its peers. Tables go to standard output as Markdown.

examples:
  python -m benchmarks run                       every table, on generated and bundled data
  python -m benchmarks run binary letter --data DIR --cut-off --results results.json
  python -m benchmarks run --data DIR --only sklearn=letter,cod_rna-one,small,search
  python -m benchmarks report results.json --chart speed.png
  python -m benchmarks sweep --quick
  python -m benchmarks calibration --data DIR
"""

import os

# These would hold a peer's BLAS to another CPU's kernels, and are read when NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from .command import main

main(__doc__)
