"""The documentation examples of earlier releases still run."""

import pytest

from tests.compatibility.releases import FIXTURE_ROOT, PROJECT_ROOT
from tests.examples import read_code_blocks, run_examples


def find_changed_examples():
    """Return the stored pages whose code differs from the current docs, which tests/test_docs.py runs."""
    current_examples = [read_code_blocks(path) for path in (PROJECT_ROOT / "docs").glob("*.md")]
    # The README's shell blocks install the project or need the reader's data, so only its Python is stored.
    readme_blocks = read_code_blocks(PROJECT_ROOT / "README.md")
    current_examples.append([block for block in readme_blocks if block.language == "python"])
    stored_paths = sorted(FIXTURE_ROOT.glob("*/examples/*.txt"))
    return [path for path in stored_paths if read_code_blocks(path) not in current_examples]


def format_test_id(path):
    version = path.relative_to(FIXTURE_ROOT).parts[0]
    return f"{version}-{path.stem}"


@pytest.mark.parametrize("path", find_changed_examples(), ids=format_test_id)
@pytest.mark.long
def test_stored_examples_run_in_empty_directory(path, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    run_examples(path, cli)
