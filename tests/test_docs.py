"""The manual's examples run, its links lead somewhere, and its references match the code."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from docs import reference
from nearkin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)(.*)\n((?s:.*?))^```$", re.MULTILINE)
COMMANDS = reference.commands()
FLAGS = {
    name: {"--help", *(flag for each in command.params for flag in each.opts + each.secondary_opts)}
    for name, command in COMMANDS.items()
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_spelling(words):
    [name] = [name for name in COMMANDS if name.split() == words[: len(name.split())]]
    assert {word for word in words if re.match(r"--?[a-z]", word)} <= FLAGS[name], words


def run_line(words, monkeypatch):
    """Lines that install, call make or need a running server are left alone."""
    match words:
        case ["nearkin", "serve", *_]:
            check_spelling(words)
        case ["nearkin", *arguments]:
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, words
        case ["python", script] if script.startswith("examples/"):
            runpy.run_path(ROOT / script, run_name="__main__")
        case ["cd", folder]:
            monkeypatch.chdir(folder)


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for block in BLOCK.finditer(text):
        language, title, code = block.groups()
        if language == "python":
            # The padding makes a traceback show the page's own line numbers.
            compiled = compile("\n" * text.count("\n", 0, block.start(3)) + code, page, "exec")
            if "not run" not in title:
                exec(compiled, namespace)
        elif language == "console":
            for line in re.split(r"&&|\n", code.replace("\\\n", " ")):
                words = shlex.split(line, comments=True)
                if "not run" not in title:
                    run_line(words, monkeypatch)
                elif words[:1] == ["nearkin"]:
                    check_spelling(words)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"#]*)#?([^)"]*)', prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert not [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in prose(ROOT / "README.md")
    ]


def test_options_named_in_the_manual_exist():
    known = {"--version"}.union(*FLAGS.values())
    for page in {*ROOT.glob("docs/*.md")} - {ROOT / "docs" / "benchmarks.md"}:  # It has a command of its own.
        spans = " ".join(re.findall(r"`([^`]+)`", prose(page)))
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", spans)) <= known, page.name


def test_the_references_are_current():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date: run `make docs`"
