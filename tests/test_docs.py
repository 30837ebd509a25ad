"""The manual's links lead somewhere, and the commands, options and scripts that it names exist."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from markdown_it.token import Token

from otolith.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
OTOLITH = typer.main.get_command(app)
OPTION = re.compile(r"--[a-z][a-z0-9-]*")
# Options of `bentoml serve`, which the manual names outside a command.
FOREIGN_OPTIONS = {"--timeout-graceful-shutdown", "--timeout-keep-alive"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page: Path) -> list[Token]:
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page: Path) -> set[str]:
    """The headings' anchors, as GitHub makes them."""
    titles = (
        tokens(page)[i + 1].content for i, token in enumerate(tokens(page)) if token.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each relative link and image."""
    for token in tokens(page):
        if target := token.attrGet("href") or token.attrGet("src"):
            url = urlsplit(str(target))
            if not url.scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def code(page: Path) -> Iterator[str]:
    """Each span of code in the text, and each line of a shell block."""
    for token in tokens(page):
        if token.type == "code_inline":
            yield token.content
        elif token.type == "fence" and token.info == "sh":
            yield from token.content.replace("\\\n", " ").splitlines()


@cache
def subcommands(command: Any) -> dict[str, Any]:
    names = command.list_commands(None) if hasattr(command, "list_commands") else ()
    return {name: command.get_command(None, name) for name in names}


def options(command: Any) -> set[str]:
    return {"--help", *(name for param in command.params for name in (*param.opts, *param.secondary_opts))}


def options_below(command: Any) -> set[str]:
    return options(command).union(*map(options_below, subcommands(command).values()))


def unknown_words(line: str) -> Iterator[str]:
    """What the `otolith` commands in a line name and the program lacks."""
    for call in re.findall(r"(?:^|[|&;(] *|\b[A-Z_]+=\S+ )otolith ([^|&;>]+)", line):
        command, words = OTOLITH, shlex.split(call, comments=True)
        while words and subcommands(command) and words[0][0].islower():
            if (name := words.pop(0)) not in subcommands(command):
                yield name
                return
            command = subcommands(command)[name]
        yield from (
            found[0] for found in map(OPTION.match, words) if found and found[0] not in options(command)
        )


@each_page
def test_links_and_anchors_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {file for file, _ in links(readme)}


@each_page
def test_commands_exist_and_take_their_options(page):
    assert not [(word, line) for line in code(page) for word in unknown_words(line)]


@each_page
def test_options_named_alone_belong_to_some_command(page):
    named = {option for span in code(page) if span.startswith("--") for option in OPTION.findall(span)}
    assert not named - options_below(OTOLITH) - FOREIGN_OPTIONS


@each_page
def test_scripts_exist(page):
    pattern = re.compile(r"(?<![\w/])(?:benchmarks|examples|models|tests)/[\w/-]+\.(?:py|sh)\b")
    assert not [path for line in code(page) for path in pattern.findall(line) if not (ROOT / path).exists()]


@pytest.mark.parametrize(
    ("line", "unknown"),
    [
        ("otolith agile start tagus --project p --at 1 2  # --remark", []),
        ("otolith clasify a.wav", ["clasify"]),
        ("otolith agile begin tagus", ["begin"]),
        ("cd survey && otolith classify . --port=1 | sort --unique", ["--port"]),
    ],
)
def test_a_wrong_command_or_option_is_noticed(line, unknown):
    assert list(unknown_words(line)) == unknown
