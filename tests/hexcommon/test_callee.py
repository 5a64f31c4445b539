import numpy as np
import pytest
from numba import njit
from numba.core import event

from hexcommon.jit.decorators import IS_JIT_DISABLED, jit_internal


@pytest.mark.skipif(IS_JIT_DISABLED, reason="The test counts compilations.")
def test_callee_compiles_once_for_all_integer_widths_and_constants():
    @jit_internal
    def double(value):
        return 2 * value

    @njit
    def call_with_each_type(narrow_values, wide_values):
        return double(narrow_values[0]), double(wide_values[0]), double(3), double(4)

    with event.install_recorder("numba:compile") as recorder:
        results = call_with_each_type(np.array([-100], np.int8), np.array([2**40]))
    compiled_functions = [each.data["dispatcher"].py_func for _, each in recorder.buffer if each.is_start]
    assert results == (-200, 2**41, 6, 8)
    assert compiled_functions.count(double) == 1
