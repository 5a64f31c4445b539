"""The subprocess that runs a KDD Cup agent, isolated because agents' module names collide and some load binaries.

A request on standard input is one line of JSON, `[method, payload, column_specs]`, followed by the binary data of
each column. A column spec is `[name, typecode, length]`. The response is one line of JSON, with `result` or `error`.

This file is run as a script, possibly by a Python as old as 3.6, so it imports only the standard library and uses
no newer syntax.
"""

import gc
import importlib.util
import json
import os
import signal
import sys
import traceback
from array import array
from pathlib import Path
from typing import Any

STDOUT_FD = 1
STDERR_FD = 2
ITEM_BYTES = 8
# The pairs are millions of dictionaries without reference cycles, so frequent garbage collection only costs time.
GC_THRESHOLD = 100_000


def serve_requests(agent_path: Path) -> None:
    """Answer requests for the agent in the file `agent_path` until standard input is closed."""
    # The agent's output goes to standard error, so that it mixes neither with the responses nor with `--json`.
    response_stream = os.fdopen(os.dup(STDOUT_FD), "w")
    os.dup2(STDERR_FD, STDOUT_FD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(agent_path.parent)
    # Agents built on the contest's starter kit import from their own directory or from its parent.
    sys.path[:1] = [str(agent_path.parent), str(agent_path.parent.parent)]
    gc.set_threshold(GC_THRESHOLD)

    agent: Any = None
    for line in sys.stdin.buffer:
        method, payload, column_specs = json.loads(line)
        columns = {name: _read_column(typecode, length) for name, typecode, length in column_specs}
        try:
            if method == "load":
                agent = _load_agent(agent_path)
                result = None
            elif method == "dispatch":
                pairs = agent.dispatch(_build_pair_records(payload, columns))
                result = [[pair["order_id"], pair["driver_id"]] for pair in pairs or ()]
            else:
                moves = agent.reposition(payload) if hasattr(agent, "reposition") else None
                result = [[move["driver_id"], move["destination"]] for move in moves or ()]
            response = json.dumps({"result": result}, default=_convert_to_builtin)
        except Exception as error:
            response = json.dumps({"error": _format_error(error, agent_path, method)})
        print(response, file=response_stream, flush=True)


def _read_column(typecode: str, length: int) -> Any:
    return array(typecode, sys.stdin.buffer.read(ITEM_BYTES * length)).tolist()


def _load_agent(agent_path: Path) -> Any:
    """Import the file `agent_path`, and return an instance of its class `Agent`."""
    module_spec = importlib.util.spec_from_file_location(agent_path.stem, agent_path)
    assert module_spec and module_spec.loader
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[agent_path.stem] = module
    module_spec.loader.exec_module(module)
    return module.Agent()


def _build_pair_records(time_fields: Any, columns: Any) -> Any:
    """Return the contest's dictionary for each pair, from the columns that `KddAgent` sends."""
    # The columns are bound to locals, because the comprehension runs once per pair.
    order_id = columns["order_id"]
    fare = columns["fare"]
    finish_timestamp = columns["finish_timestamp"]
    origin_lat = columns["origin_lat"]
    origin_lng = columns["origin_lng"]
    dest_lat = columns["dest_lat"]
    dest_lng = columns["dest_lng"]
    driver_id = columns["driver_id"]
    driver_lat = columns["driver_lat"]
    driver_lng = columns["driver_lng"]
    timestamp = time_fields["timestamp"]
    day_of_week = time_fields["day_of_week"]
    pairs = zip(columns["order_row"], columns["driver_row"], columns["pickup_m"], columns["pickup_s"])  # noqa: B905
    return [
        {
            "order_id": order_id[order_row],
            "driver_id": driver_id[driver_row],
            "order_driver_distance": pickup_m,
            "order_start_location": [origin_lng[order_row], origin_lat[order_row]],
            "order_finish_location": [dest_lng[order_row], dest_lat[order_row]],
            "driver_location": [driver_lng[driver_row], driver_lat[driver_row]],
            "order_finish_timestamp": finish_timestamp[order_row],
            "reward_units": fare[order_row],
            "pick_up_eta": pickup_s,
            "timestamp": timestamp,
            "day_of_week": day_of_week,
        }
        for order_row, driver_row, pickup_m, pickup_s in pairs
    ]


def _convert_to_builtin(value: Any) -> Any:
    """Convert a value that JSON cannot encode. Agents often return NumPy scalars."""
    return value.item() if hasattr(value, "item") else str(value)


def _format_error(error: Exception, agent_path: Path, method: str) -> str:
    """Return `error` on one line, with the location of its innermost frame in the agent's directory."""
    frames = traceback.extract_tb(error.__traceback__)
    agent_frames = [frame for frame in frames if frame.filename.startswith(str(agent_path.parent))]
    if agent_frames:
        location = f"{agent_frames[-1].filename}, line {agent_frames[-1].lineno}"
    elif method == "load":
        location = "while loading the agent"
    else:
        location = f"while calling {method} or reading its result"
    return f"{type(error).__name__}: {error} ({location})"


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
