"""The cost model follows the target's lane count, and the plan of a fit does not."""

import json
import os
import subprocess
import sys

import pytest

from widemargin.engine.runtime.simd import build_info

# In float32 and in float64.
LANES = {"scalar": (1, 1), "neon": (4, 2), "avx2": (8, 4), "avx512": (16, 8)}
PROBE = """
import json
import numpy as np
from widemargin.core.kernels import Kernel
from widemargin.engine.gram.packs import value_cost
from widemargin.engine.rows.centring import RowTransform
from widemargin.engine.runtime.costs import target_scale
from widemargin.engine.runtime.team import Team

transform = RowTransform((np.zeros(50), 50), Kernel("linear"))
rows = transform.rows(np.ones((3, 50)), np.arange(3), Team())
print(json.dumps([[target_scale(False), target_scale(True)], value_cost(rows, False)]))
"""


@pytest.mark.parametrize("target", build_info()["targets"])
def test_vector_work_is_scaled_but_the_cost_that_plans_a_fit_is_not(target):
    environment = os.environ | {"WIDEMARGIN_SIMD": target}
    output = subprocess.check_output([sys.executable, "-c", PROBE], env=environment)
    scales, value_cost = json.loads(output)
    assert scales == [avx2 / own for avx2, own in zip(LANES["avx2"], LANES[target])]
    assert value_cost == 4
