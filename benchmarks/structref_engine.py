"""Compile and time the engine with `ArrayStruct`, or with a substitute built on Numba's `structref`.

    python -m benchmarks.structref_engine ArrayStruct|structref ORDER_COUNT DRIVER_COUNT

It prints an EngineTiming as JSON. benchmarks.array_struct runs it, in one process for each implementation.
"""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numba.core.config
import pandas as pd
from numba import types
from numba.experimental import structref

from benchmarks.timing import time_call
from hexcommon.jit import decorators
from hexcommon.jit.array_struct import ArrayStruct

# The engine must be imported after the substitution, because its decorators read their options at import.
lazy import dispatch
lazy from benchmarks.workloads import generate_orders, write_day

WARM_RUN_COUNT = 3


class EngineTiming(NamedTuple):
    """The wall times of one day under `closest`, and its income, which must not depend on the implementation."""

    first_run_s: float
    warm_run_s: float
    income: float


@structref.register
class StructRefType(types.StructRef):
    """The Numba type of every struct that `make_struct_ref` returns. Its parameters are the fields."""


structref.define_boxing(StructRefType, structref.StructRefProxy)


@cache
def _define_constructor(field_names: tuple[str, ...]) -> Any:
    proxy_class = type("StructRefConstructor", (structref.StructRefProxy,), {})
    structref.define_constructor(proxy_class, StructRefType, field_names)
    return proxy_class


def make_struct_ref(fields: Mapping[str, Any]) -> Any:
    """Return a structref with `fields`, which shares the memory of their arrays."""
    return _define_constructor(tuple(fields))(*fields.values())


class _StructRefAttributes(ArrayStruct):
    """The attributes through which Numba types and unboxes a structref. They are cached, as ArrayStruct's are."""

    @cached_property
    def _struct_ref(self) -> Any:
        return make_struct_ref(self.__getstate__())

    @cached_property
    def _numba_type_(self) -> Any:
        return self._struct_ref._numba_type_

    @cached_property
    def _meminfo(self) -> Any:
        return self._struct_ref._meminfo


def substitute_structref() -> None:
    """Make Numba receive every ArrayStruct as a structref, for the rest of this process."""
    assert "simulator.engine.kernels" not in sys.modules, "The engine was imported before the substitution."
    for name in ("_struct_ref", "_numba_type_", "_meminfo"):
        setattr(ArrayStruct, name, getattr(_StructRefAttributes, name))
    # A field of a structref cannot be read without Numba's runtime.
    del decorators._NON_ALLOCATING_OPTIONS["_nrt"]


def time_engine(directory: Path, order_count: int, driver_count: int) -> EngineTiming:
    files = write_day(directory, generate_orders(order_count), driver_count)
    simulate = partial(
        dispatch.simulate, orders=dispatch.open_orders(files.orders), fleet=pd.read_parquet(files.fleet)
    )
    first_run_s = time_call(simulate)
    warm_run_s = median(time_call(simulate) for _ in range(WARM_RUN_COUNT))
    return EngineTiming(first_run_s, warm_run_s, simulate().income)


def main(implementation: str, order_count: str, driver_count: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        # An empty cache forces the compilation, and keeps the substitute's machine code out of the default cache.
        os.environ["NUMBA_CACHE_DIR"] = str(Path(directory, "cache"))
        numba.core.config.reload_config()
        if implementation == "structref":
            substitute_structref()
        print(json.dumps(time_engine(Path(directory), int(order_count), int(driver_count))))


if __name__ == "__main__":
    main(*sys.argv[1:])
