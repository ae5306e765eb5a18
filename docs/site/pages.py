"""A MkDocs hook that adds the pages which are not in docs/, and leads links to them.

In the repository a link may point at any file. On the site, such a file has a page of its own.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import reference
from benchmarks import tables

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
_TABLES = {tables.RESULTS / f"{device}.json": device for device in ("gpu", "cpu")}
_LANGUAGES = {".py": "python", ".cpp": "cpp", ".h": "cpp"}


def _source_page(path: Path) -> str:
    title = f"# {path.relative_to(ROOT)}\n\n"
    if path.is_file():
        return f"{title}````{_LANGUAGES.get(path.suffix, 'text')}\n{path.read_text('utf-8')}````\n"
    inside = sorted(each for each in path.iterdir() if each.name != "__pycache__")
    return title + "".join(f"- [{each.name}]({each.name})\n" for each in inside)


def _add(pages: dict[str, str], name: str, text: str, folder: Path) -> None:
    """With the pages that its links need. They start from `folder`."""
    up = "../" * name.count("/")

    def on_the_site(link: re.Match[str]) -> str:
        path = (folder / link[1]).resolve()
        if path in _TABLES:
            return f"]({up}{_TABLES[path]}.md"
        if path.is_relative_to(DOCS):
            return f"]({up}{path.relative_to(DOCS)}"
        page = f"source/{path.relative_to(ROOT)}.md"
        if path.is_dir():
            _add(pages, page, _source_page(path), path)
        else:
            pages[page] = _source_page(path)
        return f"]({up}{page}"

    pages[name] = re.sub(r"\]\(([^)#:]+)(?=[)#])", on_the_site, text)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {f"{device}.md": tables.everything(device) for device in _TABLES.values()}
    pages["reference.md"] = reference.page()
    _add(pages, "index.md", (ROOT / "README.md").read_text("utf-8"), ROOT)
    for file in files.documentation_pages():
        _add(pages, file.src_uri, file.content_string, DOCS)
        files.remove(file)
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files
