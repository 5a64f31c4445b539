"""ArrayStruct passes raw pointers to compiled code, so these tests compare what that code sees with NumPy."""

import copy
import gc
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit, typeof

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import IS_JIT_DISABLED, make_record_dtype

pytestmark = pytest.mark.skipif(IS_JIT_DISABLED, reason="The pointer table is only read by compiled code.")

RECORD = make_record_dtype(flag=np.bool_, weight=np.float64, code=np.int16)


class Inner(ArrayStruct):
    records: np.ndarray


class Outer(ArrayStruct):
    vector: np.ndarray
    optional: Inner | None
    cube: np.ndarray
    inner: Inner


def make_struct(length=3, cube_shape=(2, 3, 4), optional=None):
    rng = np.random.default_rng(0)
    records = np.zeros(length, RECORD)
    records["weight"] = rng.random(length)
    cube = rng.random(cube_shape).astype(np.float32)
    return Outer(rng.integers(-100, 100, length, np.int8), optional, cube, Inner(records))


@njit
def copy_fields(struct):
    return struct.vector.copy(), struct.cube.copy(), struct.cube.strides, struct.inner.records.copy()


@njit
def write_last_elements(struct):
    struct.vector[-1] = 7
    struct.cube[-1, -1, -1] = 8
    struct.inner.records[-1].code = 9


@given(st.integers(0, 20), st.tuples(*[st.integers(1, 5)] * 3))
def test_compiled_code_reads_same_values_and_layout_as_numpy(length, cube_shape):
    struct = make_struct(length, cube_shape)
    vector, cube, strides, records = copy_fields(struct)
    np.testing.assert_array_equal(vector, struct.vector, strict=True)
    np.testing.assert_array_equal(cube, struct.cube, strict=True)
    np.testing.assert_array_equal(records["weight"], struct.inner.records["weight"], strict=True)
    assert strides == struct.cube.strides


def test_compiled_code_writes_to_original_arrays_and_nowhere_else():
    struct = make_struct()
    expected = make_struct()
    write_last_elements(struct)
    write_last_elements.py_func(expected)
    assert struct.vector[-1] == 7
    np.testing.assert_array_equal(struct.vector, expected.vector)
    np.testing.assert_array_equal(struct.cube, expected.cube)
    np.testing.assert_array_equal(struct.inner.records, expected.inner.records)


def test_struct_keeps_its_arrays_alive():
    struct = make_struct(length=1_000)
    copy_fields(struct)
    gc.collect()
    overwriting_arrays = [np.full(1_000, -1, np.int8) for _ in range(100)]
    np.testing.assert_array_equal(copy_fields(struct)[0], make_struct(length=1_000).vector)
    del overwriting_arrays


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda struct: pickle.loads(pickle.dumps(struct))])
def test_copy_does_not_point_to_original_arrays(clone):
    """Worker processes receive structs by pickling, after the original has cached its addresses."""
    original = make_struct()
    copy_fields(original)
    duplicate = clone(original)
    write_last_elements(duplicate)
    assert duplicate.inner.records["code"].tolist() == [0, 0, 9]
    assert original.inner.records["code"].tolist() == [0, 0, 0]


def test_none_field_changes_numba_type_but_not_other_fields():
    without_optional = make_struct()
    with_optional = make_struct(optional=Inner(np.zeros(1, RECORD)))
    assert typeof(with_optional) != typeof(without_optional)
    assert typeof(without_optional) == typeof(make_struct(length=9))
    np.testing.assert_array_equal(copy_fields(with_optional)[1], copy_fields(without_optional)[1])


def test_non_contiguous_array_is_rejected():
    with pytest.raises(ValueError, match=r"Inner\.records must be C-contiguous"):
        Inner(np.zeros(6, RECORD)[::2])


def test_fields_cannot_be_reassigned():
    """A new array would leave a dangling address in the pointer table."""
    with pytest.raises(AttributeError):
        make_struct().vector = np.zeros(3, np.int8)
