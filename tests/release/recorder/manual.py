"""Reads what a release promises out of its manual, as its package installs that."""

import gzip
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Command:
    arguments: list[str] = field(default_factory=list)
    # The spellings of each flag, and the name of its value if it takes one.
    flags: list[tuple[list[str], str]] = field(default_factory=list)


def quoted(text: str) -> list[str]:
    return re.findall(r"`([^`]+)`", text)


def expand(notation: str, prefix: str = "") -> Iterator[str]:
    """The paths of "a[]{b,c{d}}": .a, .a[].b, .a[].c and .a[].c.d."""
    parents, last = [prefix], prefix
    for token in re.findall(r"[\w.\[\]]+|[{}]", notation):
        if token == "{":
            parents.append(last)
        elif token == "}":
            parents.pop()
        else:
            last = f"{parents[-1]}.{token}"
            yield last.removesuffix("[]")


def paths_in(cell: str) -> set[str]:
    """The keys that a cell of a table lists, without the values that it mentions."""
    keys, _, nested = re.sub(r"\([^)]*\)|; (an? \w+|`\w+`) is .*", "", cell).partition("each with")
    paths = {path for notation in quoted(keys) for path in expand(notation)}
    return paths | {path for notation in quoted(nested) for path in expand(notation, f".{quoted(keys)[-1]}")}


class Manual:
    def __init__(self, installed: Path) -> None:
        self._docs = installed / "usr/share/doc/rdmactl"
        self._man = installed / "usr/share/man"

    def page(self, name: str) -> str:
        return (self._docs / name).read_text(encoding="utf-8")

    def man(self, name: str) -> str:
        roff = gzip.decompress((self._man / f"man{name[-1]}/{name}.gz").read_bytes()).decode()
        return roff.replace("\\&", "").replace("\\-", "-")

    def shows(self, page: str, pattern: str) -> str:
        found = re.search(pattern, self.page(page), re.S)
        assert found, f"{page} no longer has {pattern!r}"
        return found[0]

    def table(self, page: str, heading: str) -> list[list[str]]:
        """The rows of the table whose first column has this heading."""
        lines = self.shows(page, rf"\n\| {re.escape(heading)} \|.*?\|\n(?!\|)").strip().splitlines()
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]

    def first_column(self, page: str, heading: str) -> list[str]:
        return [word for row in self.table(page, heading) for word in quoted(row[0])]

    def commands(self) -> dict[str, Command]:
        commands = {}
        for section in self.man("rdmactl.1").split("\n.SS rdmactl ")[1:]:
            command = commands[section.partition("\n")[0]] = Command()
            for names, value in re.findall(r"^\.TP\n\\fB(.*)\\fP \\fI(.*)\\fP$", section, re.M):
                if names.startswith("-"):
                    command.flags.append((names.split(", "), value))
                else:
                    command.arguments.append(names)
        assert commands, "rdmactl(1) has changed its layout"
        return commands

    def examples(self) -> list[list[str]]:
        """The words after "rdmactl" in each command line that is set apart from the text."""
        pages = "\n".join(self.page(path.name) for path in sorted(self._docs.glob("*.md")))
        lines = re.findall(r"^    (?:\w*[#$] )?((?:rdmactl|sudo|clush|salloc) .*)", pages, re.M)
        lines += "".join(re.findall(r"^\.EX\n(.*?)^\.EE", self.man("rdmactl.1"), re.M | re.S)).splitlines()
        calls = (call for line in lines for call in re.findall(r"\brdmactl ([a-z-][^|&;>#]*)", line))
        # A synopsis is no example.
        return [shlex.split(call) for call in calls if not re.search(r"(^| )\[|\b(GROUP|SIZE)\b", call)]

    def exit_codes(self) -> set[int]:
        return {int(row[0]) for row in self.table("interface.md", "Code")}

    def codes(self) -> list[str]:
        return re.findall(r"^### (\w+)$", self.page("findings.md"), re.M)

    def config_keys(self) -> list[str]:
        tags = re.findall(r"^\.TP\n(.*)", self.man("rdma.conf.5"), re.M)
        return [key for tag in tags for key in re.findall(r"(?<![.\w])[A-Z]\w+", tag)]

    def obsolete_keys(self) -> list[str]:
        return re.findall(r"^\.BR? ([A-Z_]+)\b", self.man("rdma.conf.5").partition(".SH OBSOLETE KEYS")[2], re.M)

    def replies(self) -> Iterator[tuple[list[str], list[str], set[str]]]:
        """The commands, the methods and the paths of the keys, for each kind of reply."""
        for subject, methods, cell in self.table("interface.md", "Reply of"):
            yield quoted(subject) or ["finding" if "finding" in subject else "error"], quoted(methods), paths_in(cell)
        yield ["mesh"], [], {path for row in self.table("cluster.md", "Key") for path in paths_in(row[0])}

    def metrics(self) -> dict[str, list[str]]:
        """The labels that each metric may have."""
        rows = self.table("monitoring.md", "Subject")
        return {f"rdmactl_{name}": quoted(row[2]) for row in rows for name in quoted(row[1]) if name.islower()}

    def journal_fields(self) -> list[str]:
        return self.first_column("monitoring.md", "Field") + re.findall(r"RDMACTL_\w+", self.man("rdmactld.8"))

    def units(self) -> list[str]:
        section = self.man("rdmactld.8").partition(".SH UNITS")[2].partition(".SH")[0]
        return [tag.replace(" GUID ", "") for tag in re.findall(r"^\.TP\n\.BI? (.*)", section, re.M)]
