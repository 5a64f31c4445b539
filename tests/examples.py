"""Extract and run the code blocks of a Markdown page."""

import re
import shlex
from typing import NamedTuple

CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    """A fenced code block whose `language` is "python" or "sh"."""

    language: str
    code: str


def read_code_blocks(path):
    """Return the Python and shell code blocks of the page at `path`, in page order."""
    text = path.read_text(encoding="utf-8")
    return [CodeBlock(language, code) for language, code in CODE_BLOCK_PATTERN.findall(text)]


def run_examples(path, cli):
    """Run the code blocks of the page at `path` in order. The Python blocks share one namespace."""
    blocks = read_code_blocks(path)
    assert blocks, f"{path} has no python or sh code block"
    namespace = {"__name__": "__main__"}
    for block in blocks:
        if block.language == "python":
            exec(block.code, namespace)
        else:
            _run_commands(block.code, cli)


def _run_commands(script, cli):
    """Run each `dispatch` command line of `script` through the `cli` fixture, and require exit code 0."""
    for command_line in script.replace("\\\n", "").splitlines():
        _program, *arguments = shlex.split(command_line)
        result = cli(*arguments)
        assert result.code == 0, result.err
