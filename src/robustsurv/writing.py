"""Writing files so that they appear whole, and together."""

import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4


def write_together(
    files: Mapping[Path, bytes | Path],
    *,
    drafts_in: Path | None = None,
    before: Callable[[], None] = lambda: None,
    after: Callable[[], None] = lambda: None,
) -> None:
    """No file is replaced until all are drafted, so a full disk leaves the earlier ones.

    Args:
        files: The bytes of each, or the file that it is a copy of.
        drafts_in: A folder for the drafts. By default each lies beside its file.
        before, after: Called around the renaming. Ctrl-C waits until all three have ended.
    """
    drafts = {path: (drafts_in or path.parent) / f".{uuid4().hex}.unfinished" for path in files}
    rename: Callable[[Path, Path], object] = shutil.move if drafts_in else Path.replace  # across disks too

    def replace() -> None:
        before()
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            rename(draft, path)
        after()

    try:
        for draft, content in zip(drafts.values(), files.values(), strict=True):
            draft.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, draft)
            else:
                draft.write_bytes(content)
        with ThreadPoolExecutor(1) as pool:  # Ctrl-C reaches the main thread alone, which waits for this one
            pool.submit(replace).result()
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    """The file appears at `path` whole, or not at all."""
    write_together({path: content})
