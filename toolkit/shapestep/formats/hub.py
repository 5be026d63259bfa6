"""Models on the Hugging Face Hub, named as `hf://owner/repo/path` or `hf://owner/repo@revision/path`."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from shapestep.errors import LoadError, ShapestepError
from shapestep.progress import Progress, unwatched
from shapestep.text import counted, shorten

PREFIX = "hf://"
_ADDRESS = re.compile(r"([\w.-]+/[\w.-]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/+(.*?))?/*")
_MOST_LISTED = 20


@dataclass(frozen=True)
class HubAddress:
    repository: str
    revision: str | None
    path: str

    @classmethod
    def parse(cls, text: str) -> HubAddress:
        found = _ADDRESS.fullmatch(text.removeprefix(PREFIX))
        if found is None or ".." in re.split(r"[/\\]", text):
            raise LoadError(f"{shorten(text, 200)!r} is no address on the Hub. Write hf://owner/repo/path.")
        return cls(found[1], found[2] and unquote(found[2]), found[3] or "")

    def __str__(self) -> str:
        return f"{PREFIX}{self.repository}{f'@{self.revision}' if self.revision else ''}/{self.path}".rstrip(
            "/"
        )

    def model(self, suffixes: Collection[str], progress: Progress) -> tuple[HubAddress, Path]:
        """Download the model at this address, or the only one below it."""
        is_file = PurePosixPath(self.path).suffix.lower() in suffixes
        if is_file and (path := self.download(progress)):
            return self, path
        with self._asking() as hub:
            files: list[str] = hub.list_repo_files(self.repository, revision=self.revision)
        models = [name for name in files if PurePosixPath(name).suffix.lower() in suffixes]
        below = [name for name in models if not self.path or name.startswith(f"{self.path}/")]
        chosen = [self.path] if self.path in files else below
        if len(chosen) == 1 and (path := (only := replace(self, path=chosen[0])).download(progress)):
            return only, path
        if len(chosen) > 1:
            raise LoadError(f"{self} holds {len(chosen)} models. Load one of them:{self._listed(chosen)}")
        if models:
            raise LoadError(f"There is no model at {self}. The repository has:{self._listed(models)}")
        raise LoadError(
            f"{PREFIX}{self.repository} has no file that ends in {', '.join(suffixes)}. "
            "If it holds PyTorch weights, build the module and give it to shapestep.from_torch."
        )

    def download_beside(self, model: Path, files: Iterable[Path], progress: Progress) -> bool:
        """Download those of a model's weight files that are not there yet. Returns whether any came."""
        folder = Path(os.path.realpath(model.parent))
        missing = [
            file.relative_to(folder) for file in files if not file.exists() and file.is_relative_to(folder)
        ]
        paths = (PurePosixPath(self.path).parent / file.as_posix() for file in missing)
        fetched = [replace(self, path=str(path)).download(progress) for path in paths]
        return any(fetched)

    def download(self, progress: Progress) -> Path | None:
        """The file in huggingface_hub's cache; None if the repository does not have it."""
        with self._asking() as hub:
            bar = (
                {}
                if progress is unwatched
                else {"tqdm_class": _bar_for(progress, f"Downloading {self.path}")}
            )
            try:
                return Path(hub.hf_hub_download(self.repository, self.path, revision=self.revision, **bar))
            except hub.errors.LocalEntryNotFoundError:
                raise
            except hub.errors.EntryNotFoundError:
                return None

    def _listed(self, paths: list[str]) -> str:
        lines = [shorten(str(replace(self, path=path)), 200) for path in paths[:_MOST_LISTED]]
        lines += [f"and {counted(len(paths) - _MOST_LISTED, 'other')}"] * (len(paths) > _MOST_LISTED)
        return "".join(f"\n  {line}" for line in lines)

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        """Gives the library, and turns whatever goes wrong in it into a LoadError."""
        try:
            import huggingface_hub
            from huggingface_hub import errors
        except ImportError:
            raise LoadError(f"Loading {self} needs huggingface_hub: pip install huggingface_hub.") from None
        try:
            yield huggingface_hub
        except ShapestepError:  # From the progress callback.
            raise
        except errors.GatedRepoError:
            raise LoadError(
                f"{self} is gated. Accept its terms on the Hub, then run `hf auth login`."
            ) from None
        except errors.RepositoryNotFoundError:
            raise LoadError(
                f"The Hub has no repository {self.repository!r}. "
                "Check the name; for a private one, run `hf auth login`."
            ) from None
        except errors.RevisionNotFoundError:
            raise LoadError(f"{self.repository!r} has no branch, tag or commit {self.revision!r}.") from None
        except Exception as error:  # Its HTTP client, and so the types of its errors, vary by version.
            reason = shorten(" ".join(str(error).split()), 400).rstrip(".")
            raise LoadError(
                f"Cannot download {self}: {reason}. A file that you have loads by its path."
            ) from error


def _bar_for(progress: Progress, task: str) -> type:
    """A tqdm class that draws nothing, and reports to `progress`."""
    from huggingface_hub.utils import tqdm

    def start(self: Any, *args: Any, **options: Any) -> None:
        tqdm.__init__(self, *args, **options | {"file": io.StringIO(), "disable": False})

    def update(self: Any, count: float | None = 1) -> None:
        self.n += count or 0
        progress(task, int(self.n), int(max(self.total or 0, self.n)))

    return type("HubProgress", (tqdm,), {"__init__": start, "update": update})
