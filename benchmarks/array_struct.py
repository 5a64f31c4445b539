"""Compare `ArrayStruct` with Numba's `structref` and with a namedtuple of arrays.

    python -m benchmarks.array_struct [kernels] [engine]

`kernels` compiles the same small functions for each container of 40 record arrays, the size of the engine's state.
It times a call from Python, and a loop whose callees take the container and read several of its arrays. Every
container gets its fastest options: calls skip type dispatch, the loop is also timed with its callees inlined, and
reference counting is off except for `structref`, which cannot be compiled without it.

`engine` compiles the real engine with `ArrayStruct` and with a `structref` substitute, and simulates the city-day.
The substitute turns reference counting on in all compiled functions, including those that take no struct, and its
first day includes compiling the structs' constructors.
"""

import argparse
import json
import sys
import timeit
from collections import namedtuple
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit, typeof, types
from numba.extending import intrinsic

from benchmarks.markdown_table import print_header, print_row
from benchmarks.structref_engine import EngineTiming, make_struct_ref
from benchmarks.timing import describe_machine, time_process
from benchmarks.workloads import CITY_DAY_DRIVER_COUNT, CITY_DAY_ORDER_COUNT
from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import make_record_dtype

SECTIONS = ("kernels", "engine")
ARRAY_COUNT = 40
RECORD_COUNT = 4096
CALL_COUNT = 200_000
ITERATION_COUNT = 5_000_000
REPEAT_COUNT = 5
SECOND_NS = 1e9
RECORD = make_record_dtype(x="f8", y="f8", time_s="f8", link="i8")
USED_FIELD_NAMES = ("orders", "drivers", "cells", "offers", "events", "counters")
FIELD_NAMES = (
    *USED_FIELD_NAMES,
    *(f"unused_{index}" for index in range(ARRAY_COUNT - len(USED_FIELD_NAMES))),
)

StateStruct = type("StateStruct", (ArrayStruct,), {"__annotations__": dict.fromkeys(FIELD_NAMES, np.ndarray)})
StateTuple = namedtuple("StateTuple", FIELD_NAMES)  # type: ignore[misc]


class Container(NamedTuple):
    """A way to pass arrays to compiled code. `build_state` takes the arrays as keyword arguments."""

    label: str
    build_state: Callable[..., Any]
    needs_reference_counts: bool

    @property
    def jit_options(self) -> dict[str, Any]:
        return {"error_model": "numpy", "_nrt": self.needs_reference_counts}


CONTAINERS = (
    Container("`ArrayStruct`", StateStruct, needs_reference_counts=False),
    Container("`structref`", lambda **arrays: make_struct_ref(arrays), needs_reference_counts=True),
    Container("namedtuple", StateTuple, needs_reference_counts=False),
)


def generate_arrays() -> dict[str, np.ndarray]:
    """Return an array of random records for each of FIELD_NAMES. A `link` is an index into any of the arrays."""
    rng = np.random.default_rng(0)
    arrays = {}
    for field_name in FIELD_NAMES:
        records = np.zeros(RECORD_COUNT, RECORD)
        records["x"] = rng.random(RECORD_COUNT)
        records["y"] = rng.random(RECORD_COUNT)
        records["link"] = rng.permutation(RECORD_COUNT)
        arrays[field_name] = records
    return arrays


@intrinsic
def forbid_inlining(typing_context: Any) -> Any:
    """Mark the calling function `noinline`. LLVM would inline the callees here, which are smaller than the engine's."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate_code


@intrinsic
def allow_inlining(typing_context: Any) -> Any:
    """Generate no code. It takes the place of `forbid_inlining`."""
    return types.none(), lambda context, builder, signature, arguments: context.get_dummy_value()


def read_counter(state: Any) -> float:
    return state.counters[0].time_s


def compile_loop(container: Container, inlines_callees: bool) -> Any:
    """Return the dispatcher of a loop that matches an order and schedules an event in each iteration."""
    jit_callee = njit(forceinline=inlines_callees, **container.jit_options)
    set_inlining: Any = allow_inlining if inlines_callees else forbid_inlining

    @jit_callee
    def compute_pickup_s(state: Any, order_index: int, driver_index: int) -> float:
        set_inlining()
        order = state.orders[order_index]
        driver = state.drivers[driver_index]
        return (abs(order.x - driver.x) + abs(order.y - driver.y)) * state.cells[driver.link].x

    @jit_callee
    def schedule_event(state: Any, driver_index: int, delay_s: float) -> None:
        set_inlining()
        state.events[state.drivers[driver_index].link].time_s = state.counters[0].time_s + delay_s

    @jit_callee
    def match_order(state: Any, order_index: int) -> None:
        set_inlining()
        driver_index = state.orders[order_index].link
        pickup_s = compute_pickup_s(state, order_index, driver_index)
        state.offers[order_index].time_s = pickup_s
        state.counters[0].time_s += pickup_s
        schedule_event(state, driver_index, pickup_s)

    @njit(**container.jit_options)
    def run_loop(state: Any, iteration_count: int) -> float:
        state.counters[0].time_s = 0.0
        for iteration in range(iteration_count):
            match_order(state, iteration % RECORD_COUNT)
        return state.counters[0].time_s

    return run_loop


def bind_arguments(dispatcher: Any, *arguments: Any) -> Callable[[], Any]:
    """Compile `dispatcher` for `arguments`, and return a call that skips type dispatch, as `cache_signature` does."""
    return partial(dispatcher.compile(tuple(map(typeof, arguments))), *arguments)


def time_call_ns(function: Callable[[], Any], call_count: int) -> float:
    """Return the time per call of `function`, in the fastest of REPEAT_COUNT batches of `call_count` calls."""
    return SECOND_NS * min(timeit.repeat(function, number=call_count, repeat=REPEAT_COUNT)) / call_count


def compare_kernels(call_count: int = CALL_COUNT, iteration_count: int = ITERATION_COUNT) -> None:
    print_header("Container", "A call from Python", "An iteration, callees not inlined", "Callees inlined")
    loop_results = set()
    for container in CONTAINERS:
        state = container.build_state(**generate_arrays())
        entry_point = njit(**container.jit_options)(read_counter)
        times_ns = [time_call_ns(bind_arguments(entry_point, state), call_count)]
        for inlines_callees in (False, True):
            run_loop = bind_arguments(compile_loop(container, inlines_callees), state, iteration_count)
            loop_results.add(run_loop())
            times_ns.append(time_call_ns(run_loop, call_count=1) / iteration_count)
        print_row(container.label, *(f"{time_ns:,.1f} ns" for time_ns in times_ns))
    assert len(loop_results) == 1, f"The loops returned different results: {loop_results}."


def compare_engines(
    order_count: int = CITY_DAY_ORDER_COUNT, driver_count: int = CITY_DAY_DRIVER_COUNT
) -> None:
    print_header("Engine with", "The first day, with compilation", "A warm day")
    incomes = set()
    for implementation in ("ArrayStruct", "structref"):
        command = (
            sys.executable,
            "-m",
            "benchmarks.structref_engine",
            implementation,
            order_count,
            driver_count,
        )
        timing = EngineTiming(*json.loads(time_process(*command).stdout))
        incomes.add(timing.income)
        print_row(f"`{implementation}`", f"{timing.first_run_s:.1f} s", f"{timing.warm_run_s:.2f} s")
    assert len(incomes) == 1, f"The engines returned different incomes: {incomes}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "sections", nargs="*", choices=SECTIONS, metavar="SECTION", help="The default is both."
    )
    sections = parser.parse_args().sections or SECTIONS
    print(describe_machine())
    if "kernels" in sections:
        compare_kernels()
    if "engine" in sections:
        compare_engines()


if __name__ == "__main__":
    main()
