"""The manifest of an output directory, which lists the files that Hexdispatch wrote there.

A file that is not in the manifest, or that was edited since, is never replaced or deleted.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hexcommon.errors import InputError
from hexcommon.files import check_not_input, write_atomically

MANIFEST_FILE = ".hexdispatch-files.json"
FORMAT_VERSION = 1


@dataclass
class Manifest:
    """The files that Hexdispatch owns in one directory.

    Attributes
    ----------
    directory
        The directory that the manifest describes.
    files
        The accepted SHA-256 digests of each file, by name. A file has two while it is being replaced.
    standalone_outputs
        The names of files that were each the `--out` of a separate command.
    contains_orders
        Whether `files` are order tables, which are meant to be read as input.
    """

    directory: Path
    files: dict[str, list[str]] = field(default_factory=dict)
    standalone_outputs: list[str] = field(default_factory=list)
    contains_orders: bool = False

    @classmethod
    def from_directory(cls, directory: Path, fallback_names: Iterable[str] = ()) -> Manifest:
        """Load the manifest of `directory`.

        If it is missing or corrupt, return a manifest that owns those of `fallback_names` that exist.
        Raise InputError if it has a later format version.
        """
        try:
            stored = json.loads((directory / MANIFEST_FILE).read_bytes())
            if stored["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{directory} was written by a later Hexdispatch (manifest version {stored['version']}; "
                    f"this release reads up to {FORMAT_VERSION}). Upgrade to use it."
                )
            # A name with a path separator could refer to a file outside the directory.
            files = {
                name: list(digests) for name, digests in stored["files"].items() if Path(name).name == name
            }
            return cls(
                directory,
                files,
                standalone_outputs=list(stored["singles"]),
                contains_orders=bool(stored["holds_orders"]),
            )
        except InputError:  # It is a ValueError, which the next clause would catch.
            raise
        except OSError, ValueError, LookupError, TypeError, AttributeError:
            existing_names = [name for name in fallback_names if (directory / name).is_file()]
            return cls(directory, {name: [_compute_digest(directory / name)] for name in existing_names})

    def owns_file(self, name: str) -> bool:
        """Return whether `name` is a regular file that still has one of its listed digests."""
        path = self.directory / name
        return (
            name in self.files
            and path.is_file()
            and not path.is_symlink()
            and _compute_digest(path) in self.files[name]
        )

    def is_result_file(self, name: str) -> bool:
        """Return whether `name` is a result, which must not be read as orders even if it has their columns."""
        return name in self.standalone_outputs or (name in self.files and not self.contains_orders)

    def check_replaceable(self, names: Iterable[str], inputs: Collection[str | Path]) -> None:
        """Raise InputError if one of `names` is one of `inputs`, or exists and is not owned."""
        for name in names:
            path = self.directory / name
            check_not_input(path, inputs)
            if (path.exists() or path.is_symlink()) and not self.owns_file(path.name):
                raise InputError(
                    f"{path} is not a file that Hexdispatch wrote, or it was edited since, and a result would "
                    "replace it. Move it, or choose another --out."
                )

    @contextmanager
    def replace_files(self, overwrite: bool, inputs: Collection[str | Path] = ()) -> Iterator[Path]:
        """Yield a temporary directory, whose files replace all owned files if the block succeeds.

        `overwrite` must be set if the directory is not empty. No file in `inputs` is changed or deleted.
        """
        with write_atomically(self.directory, overwrite) as temporary_directory:
            temporary_directory.mkdir()
            yield temporary_directory
            new_files = {
                path.name: [_compute_digest(path)]
                for path in sorted(temporary_directory.iterdir())
                if path.name != MANIFEST_FILE
            }
            # An input may be rewritten with identical content, as the directory's own scenario file is.
            unchanged_names = [
                name for name, digests in new_files.items() if self._has_digest(name, digests[0])
            ]
            self.check_replaceable(new_files.keys() - unchanged_names, inputs)
            stale_names = [name for name in self.files if name not in new_files and self.owns_file(name)]
            # Save the old and new digests before moving any file, so that every file is still owned if the
            # process is killed during the move.
            self.files = self.files | {
                name: self.files.get(name, []) + digests for name, digests in new_files.items()
            }
            self._save_to(self.directory if self.directory.is_dir() else temporary_directory)
        self._delete_files(stale_names, inputs)
        self.files = new_files
        self._save_to(self.directory)

    def delete_owned_files(self, inputs: Collection[str | Path]) -> None:
        """Delete the manifest and every owned file that is not one of `inputs`."""
        self._delete_files([name for name in self.files if self.owns_file(name)], inputs)
        (self.directory / MANIFEST_FILE).unlink(missing_ok=True)

    def update_digest(self, name: str) -> None:
        """Record the digest of the rewritten file `name`, unless the manifest lists no files."""
        if self.files:
            self.files[name] = [_compute_digest(self.directory / name)]
            self._save_to(self.directory)

    def add_standalone_output(self, name: str) -> None:
        """Add `name` to `standalone_outputs`, and save the manifest."""
        self.standalone_outputs = sorted({*self.standalone_outputs, name})
        self._save_to(self.directory)

    def _has_digest(self, name: str, digest: str) -> bool:
        path = self.directory / name
        return path.is_file() and _compute_digest(path) == digest

    def _delete_files(self, names: list[str], inputs: Collection[str | Path]) -> None:
        """Delete the files in `names`, except those that resolve to one of `inputs`."""
        input_paths = {Path(name).resolve() for name in inputs}
        for name in names:
            path = self.directory / name
            if path.resolve() not in input_paths:
                path.unlink()

    def _save_to(self, directory: Path) -> None:
        stored = {
            "version": FORMAT_VERSION,
            "files": self.files,
            "singles": self.standalone_outputs,
            "holds_orders": self.contains_orders,
        }
        with write_atomically(directory / MANIFEST_FILE, overwrite=True) as temporary_path:
            temporary_path.write_text(json.dumps(stored, indent=1), encoding="utf-8")


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
