"""The client of the subprocess that runs a KDD Cup agent. kdd_host.py describes the protocol."""

import json
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from dispatch.planning.policy import NamedArrays
from hexcommon.errors import InputError


class KddAgentProcess:
    """A subprocess for the agent in `agent_path`, which is killed when this object is garbage-collected.

    It runs under the interpreter `python`, or under the current one if that is None.
    """

    def __init__(self, agent_path: Path, python: str | Path | None) -> None:
        executable = shutil.which(python or sys.executable)
        if not executable:
            raise InputError(f"kdd.python must be an executable program, got '{python}'.")
        host_path = Path(__file__).with_name("kdd_host.py")
        command = [executable, "-B", str(host_path), str(agent_path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, _kill_process, self._process)

    def call_method(self, method: str, payload: Any = None, columns: NamedArrays | None = None) -> Any:
        """Send the request `method`, which is `load`, `dispatch` or `reposition`, and return its result.

        `payload` must be serialisable as JSON, and `columns` must be float64 or int64. Raise InputError if the
        agent raises an exception or its process exits.
        """
        assert self._process.stdin and self._process.stdout
        columns = columns or {}
        column_specs = [
            (name, "d" if column.dtype.kind == "f" else "q", len(column)) for name, column in columns.items()
        ]
        try:
            header = json.dumps([method, payload, column_specs]).encode() + b"\n"
            self._process.stdin.write(b"".join([header, *(column.tobytes() for column in columns.values())]))
            self._process.stdin.flush()
            response = json.loads(self._process.stdout.readline())
        except OSError, ValueError:
            raise InputError(f"the agent's process exited with status {self._process.wait()}.") from None
        if "error" in response:
            operation = "start-up" if method == "load" else method
            raise InputError(f"the agent's {operation} raised {response['error']}")
        return response["result"]


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
