"""What the programs make of a stored snapshot, as lines that leave out all wording."""

import json
from pathlib import Path

import shapes
from programs import reply, run


def judgement(snapshot: Path) -> set[str]:
    """All that `status` and `doctor` say."""
    found = set()
    for command in ("status", "doctor"):
        done = run(command, "--from", str(snapshot), "--json")
        document = json.loads(done.stdout)
        assert "error" not in document, document
        found.add(f"{command} | exit {done.returncode}")
        for finding in document.pop("findings"):
            cause = f"{finding['code']} {finding['where']} {finding['port'] or finding['key'] or '-'}"
            found.add(f"{command} | finds {cause}")
            if finding["severity"] == "error":
                found.add(f"{command} | fails for {cause}")
        # A row is skipped when its facts are missing, so each one shows that they were read.
        rows = document.pop("checks", [])
        found |= {f"{command} | checks {row['name']}" for row in rows if row["verdict"] != "skipped"}
        for path, value in shapes.walk(document):
            if isinstance(value, (str, int, float)) and value != "":
                found.add(f"{command} | {path} {json.dumps(value)}")
    return found


def diagnosis(snapshot: Path) -> list[str]:
    """The exit codes, verdicts and findings alone, and the cause that `doctor` names first."""
    kept = {line for line in judgement(snapshot) if line.split()[2] in ("exit", ".verdict", "finds", "fails")}
    first = reply("doctor", "--from", str(snapshot))["findings"][:1]
    return sorted(kept | {f"doctor | begins with {finding['code']}" for finding in first})


def verdict(snapshot: Path) -> set[str]:
    """The judgement, and how a release's snapshot differs from the healthy one beside it."""
    found = judgement(snapshot)
    healthy = snapshot.with_stem("infiniband-healthy" if snapshot.stem.startswith("infiniband") else "roce-healthy")
    differences = reply("diff", str(healthy), str(snapshot))["differences"]
    for count, one in enumerate(differences, 1):
        found.add(f"diff | has at least {count}")
        if f"{one['from']}{one['to']}".isdigit():
            found.add(f"diff | from {one['from']} to {one['to']}")
    return found
