"""The recordings in a folder, a glob or an fsspec URL, each with a fingerprint that changes when it does."""

import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import fsspec
from fsspec.utils import glob_translate

from otolith.audio.files import SUFFIXES, find_recordings
from otolith.errors import OtolithError

LOG_SUFFIX = ".log.xml"
# What S3, Google Cloud Storage, Azure, HTTP, SFTP, FTP and ZIP call a file's version, best first.
VERSION_KEYS = ("ETag", "etag", "LastModified", "last_modified", "Last-Modified", "mtime", "modify", "CRC")
REMOTE_BLOCK_BYTES = 8 << 20
HEAD_BYTES = 1 << 16


@dataclass(frozen=True, order=True)
class Recording:
    url: str
    """An absolute path or a URL."""
    size: int
    fingerprint: str
    """The size with the modification time or ETag."""
    log_fingerprint: str = ""
    """That of the SoundTrap log beside it, if there is one."""

    @property
    def name(self) -> str:
        return file_name(self.url)

    @property
    def log_url(self) -> str:
        return _log_url(self.url)


@dataclass(frozen=True)
class Shard:
    """One of `count` shares of the files, from 0. A file's share depends on its URL alone."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d+)/(\d+)", text.strip())
        if not found or int(found[1]) >= int(found[2]):
            raise OtolithError(f"--shard must be I/N with I from 0 to N-1, such as 0/4, not {text!r}")
        return cls(int(found[1]), int(found[2]))

    def holds(self, url: str) -> bool:
        digest = hashlib.sha256(os.fsencode(url)).digest()
        return int.from_bytes(digest[:8], "big") % self.count == self.index


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("file://")


def file_name(url: str) -> str:
    return posixpath.basename(url.partition("::")[0]) if is_remote(url) else Path(url).name


def source_root(source: str) -> str:
    """The folder, as an absolute path or a URL, that holds everything that a source names."""
    if is_remote(source):
        first, chained, rest = source.partition("::")
        if glob.has_magic(first) or _is_audio(first):
            first = re.split(r"[*?[]", first)[0].rpartition("/")[0]
        return first.rstrip("/") + chained + rest
    path = _local_path(source)
    while not path.is_dir() and (path.exists() or glob.has_magic(str(path))):
        path = path.parent
    return str(path.resolve())


def is_folder(source: str) -> bool:
    """Whether a source names everything under its root, as a glob or one file does not."""
    return source.rstrip("/") == source_root(source) if is_remote(source) else _local_path(source).is_dir()


def list_recordings(source: str, *, allow_empty: bool = False) -> list[Recording]:
    """Every recording that a source names, sorted. Hidden files are left out."""
    found = sorted(_list_remote(source) if is_remote(source) else _list_local(source))
    if not found and not allow_empty:
        raise OtolithError(f"{source} holds no WAV, FLAC, AIFF or MP3 recordings", "no_audio")
    return found


def current_fingerprint(url: str) -> str | None:
    """None if there is no such file."""
    if not is_remote(url):
        return _local_fingerprint(url)[1] or None
    with _remote_errors(), suppress(FileNotFoundError):
        filesystem, path = _filesystem(url)
        return _remote_fingerprint(filesystem.info(path))
    return None


@contextmanager
def open_url(url: str, block_bytes: int = REMOTE_BLOCK_BYTES) -> Iterator[IO[bytes]]:
    """A seekable file. A failure to open or read it is an OtolithError."""
    if is_remote(url):
        with _remote_errors():
            filesystem, path = _filesystem(url)
            with filesystem.open(path, "rb", block_size=block_bytes) as file:
                yield file
        return
    try:
        with Path(url).open("rb") as file:
            yield file
    except OSError as error:
        raise OtolithError(error.strerror or str(error), "unreadable") from None


def head_digest(file: IO[bytes]) -> str:
    """Tells apart recorders on one schedule, whose files agree in name, size and modification time."""
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return hashlib.sha256(head).hexdigest()[:32]


def _local_path(source: str) -> Path:
    return Path(source.removeprefix("file://")).expanduser().absolute()


def _list_local(source: str) -> Iterator[Recording]:
    given = _local_path(source)
    if given.exists():
        matches = [given]
    elif glob.has_magic(source):
        pattern = os.path.expanduser(source.removeprefix("file://"))  # noqa: PTH111
        matches = [Path(match).absolute() for match in glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    else:
        raise OtolithError(f"{source}: there is no such file or folder", "unreadable")
    paths: set[Path] = set()
    for match in matches:
        if match.is_dir():
            paths.update(find_recordings(match))
        elif match == given or _is_audio(match.name):
            paths.add(match)
    # A folder is the same by whichever link it is reached, but a linked file keeps its name, for its clock.
    folders = {folder: folder.resolve() for folder in {path.parent for path in paths}}
    for url in {str(folders[path.parent] / path.name) for path in paths}:
        yield Recording(url, *_local_fingerprint(url), _local_fingerprint(_log_url(url))[1])


def _local_fingerprint(path: str) -> tuple[int, str]:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each file would double the time of a listing
    except OSError:  # a broken link is still listed, and is reported when it is opened
        return 0, ""
    return status.st_size, f"{status.st_size}:{status.st_mtime_ns}"


def _list_remote(source: str) -> Iterator[Recording]:
    first, chained, rest = source.partition("::")
    if any(urlsplit(part).password for part in source.split("::")):
        raise OtolithError("a password in the URL would be written to the store: put it in fsspec's config")
    with _remote_errors(f"cannot list {source}: "):
        filesystem, path = _filesystem(source)
        root = _filesystem(source_root(source))[1].rstrip("/")
        entries = filesystem.find(root, detail=True)
    path = path.rstrip("/")
    prefix = first[: first.rfind(path)] if path else first
    wanted = re.compile(f"{glob_translate(path)}|{glob_translate(posixpath.join(path, '**'))}")
    for name, entry in entries.items():
        if (name == path or wanted.match(name)) and _is_audio(name) and "/." not in name[len(root) :]:
            log = entries.get(_log_url(name))
            url = prefix + name + chained + rest
            yield Recording(url, entry["size"] or 0, _remote_fingerprint(entry), _remote_fingerprint(log))


def _remote_fingerprint(entry: dict[str, Any] | None) -> str:
    if entry is None:
        return ""
    return f"{entry['size']}:{next((entry[key] for key in VERSION_KEYS if entry.get(key)), '')}"


def _filesystem(url: str) -> tuple[Any, str]:
    filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
    return filesystem, path


@contextmanager
def _remote_errors(context: str = "") -> Iterator[None]:
    try:
        yield
    except (OtolithError, MemoryError):
        raise
    except Exception as error:  # each storage client has errors of its own
        raise OtolithError(f"{context}{type(error).__name__}: {error}", "unreadable") from None


def _is_audio(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in SUFFIXES


def _log_url(url: str) -> str:
    first, chained, rest = url.partition("::") if is_remote(url) else (url, "", "")
    return posixpath.splitext(first)[0] + LOG_SUFFIX + chained + rest
