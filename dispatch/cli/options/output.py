"""The options that control where and how a command writes its result."""

from pathlib import Path
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only one JSON object to standard output.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace existing output at --out.")]
OutputDirectoryOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="Write the results and a report to this directory."),
]
