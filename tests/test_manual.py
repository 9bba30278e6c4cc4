"""The manual's links lead somewhere, and its examples use only commands, flags and names that exist."""

import ast
import inspect
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

import crushform_gpu as cf
from crushform_gpu._cli.main import app
from crushform_gpu._settings.registry import GROUPS, SETTINGS

ROOT = Path(__file__).parents[1]
PAGES = {
    path: MarkdownIt("commonmark").enable("table").parse(path.read_text(encoding="utf-8"))
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}
FLAGS = {
    name: {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}
    for name, command in typer.main.get_command(app).commands.items()
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def inline(page):
    return [child for token in PAGES[page] for child in token.children or ()]


def code_spans(page):
    return [token.content for token in inline(page) if token.type == "code_inline"]


def blocks(page, *languages):
    return [token.content for token in PAGES[page] if token.type == "fence" and token.info in languages]


def links(page):
    """Those within the project: the file, and the anchor or nothing."""
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in inline(page))
    local = (target.partition("#") for target in targets if target and "://" not in target)
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in local]


def anchors(page):
    """As GitHub makes them."""
    tokens = PAGES[page]
    titles = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_leads_to_every_page_and_every_image_is_shown():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} <= {readme}
    assert set((ROOT / "docs" / "images").iterdir()) <= {target for page in PAGES for target, _ in links(page)}


@each_page
def test_command_lines_use_real_commands_and_flags(page):
    lines = [line for block in blocks(page, "", "sh", "console") for line in block.splitlines()] + code_spans(page)
    for line in lines:
        for arguments in re.findall(r"(?:^|\$ |bin/|&& )crushform ([a-z][^&|]*)", line):
            command, *words = shlex.split(arguments, comments=True)
            assert command in FLAGS, line
            assert {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= FLAGS[command], line


@each_page
def test_settings_that_are_named_with_their_group_exist(page):
    named = (span for span in code_spans(page) if re.fullmatch(rf"({'|'.join(GROUPS)})\.[a-z_]+", span))
    # `world` is also the usual name of a World.
    assert [name for name in named if name not in SETTINGS and not hasattr(cf.World, name.removeprefix("world."))] == []


@each_page
def test_toml_blocks_parse(page):
    assert all(tomllib.loads(block) for block in blocks(page, "toml"))


@each_page
def test_python_blocks_parse_and_call_public_names_with_real_keywords(page):
    owners = {"cf": cf, "world": cf.World, "tracker": cf.Tracker, "run": cf.Run}
    calls = (
        node for block in blocks(page, "python") for node in ast.walk(ast.parse(block)) if isinstance(node, ast.Call)
    )
    for call in calls:
        owner, _, name = ast.unparse(call.func).partition(".")
        if owner in owners and name.isidentifier():
            signature = inspect.signature(getattr(owners[owner], name))
            signature.bind_partial(**{keyword.arg: None for keyword in call.keywords if keyword.arg})
