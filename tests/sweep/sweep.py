"""Changes healthy guests mechanically, and scores `doctor` against the stock programs.

1. If a stock program fails, `doctor PEER` for the same identity is not healthy.
2. If they all pass, it reports no error, and `healthcheck` does not fail.
3. Its first finding points at what was changed, and its fix mends it, at least nine times in ten.
"""

import argparse
import dataclasses
import json
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cases import CASES
from catalogue import Case, choose, read_steps
from pairs import GUESTS, Pair, healthy_pair
from trial import Opinion, Outcome, Trial

from harness import in_parallel


def keep_snapshot(trial: Trial, opinion: Opinion) -> None:
    """One for each verdict, so that CI can judge it again without a lab."""
    first = [f"{one['code']}-{one['where']}".replace("_", "-") for one in opinion.findings[:1]]
    path = CASES / ("-".join(["sweep", trial.pair.fabric, opinion.verdict, *first]) + ".json")
    if not path.exists() and opinion.verdict != "none":
        path.write_text(json.dumps(trial.ask("snapshot", opinion.identity).json, separators=(",", ":")) + "\n")


def label(outcome: Outcome) -> str:
    if not outcome.opinions:
        return "refused"
    if outcome.breaks:
        return "MISSED" if outcome.is_missed else "named" if outcome.is_named else "UNNAMED"
    return "ALARM" if outcome.is_false_alarm else "quiet"


def sweep(pair: Pair, cases: list[Case], options: argparse.Namespace) -> None:
    trial = Trial(pair)
    for case in (case for case in cases if case.fabric == pair.fabric):
        began = time.monotonic()
        outcome = trial.run(case, keep_snapshot) if options.record else trial.run(case)
        causes = {opinion.findings[0]["code"] for opinion in outcome.opinions if opinion.findings}
        print(f"{label(outcome):8} {time.monotonic() - began:3.0f} s  {case}  {' '.join(sorted(causes))}", flush=True)
        record = {
            "case": str(case),
            "changes": [step.change.name for step in case.steps],
            "label": label(outcome),
            "opinions": [dataclasses.asdict(opinion) for opinion in outcome.opinions],
        }
        with options.output.open("a") as file:
            print(json.dumps(record), file=file)


def read_records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def report(records: list[dict[str, Any]]) -> bool:
    """Prints the three scores, and tells whether they are good enough."""
    count = Counter(record["label"] for record in records)
    broken = count["MISSED"] + count["UNNAMED"] + count["named"]
    sound = count["ALARM"] + count["quiet"]

    def distinct(*labels: str) -> int:
        return len({one["changes"][0] for one in records if len(one["changes"]) == 1 and one["label"] in labels})

    print(f"\n{broken + sound} cases of {distinct(*(set(count) - {'refused'}))} distinct changes", end=", ")
    print(f"of which {distinct('MISSED', 'UNNAMED', 'named')} break a stock program")
    print(f"1. not healthy when a program fails: {broken - count['MISSED']} of {broken}")
    print(f"2. no error when all pass:           {count['quiet']} of {sound}")
    print(f"3. named, and mended by its fix:     {count['named']} of {broken}")
    return not count["MISSED"] and not count["ALARM"] and count["named"] >= 0.9 * broken


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run sweep", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression that chooses cases by name")
    parser.add_argument("--fabric", choices=GUESTS, help="only this one")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--once", action="store_true", help="each change on one fabric and at one end, by the seed")
    parser.add_argument("--pairs", type=int, default=20, help="how many cases have two changes")
    parser.add_argument("--list", action="store_true", help="only print the cases")
    parser.add_argument("--record", action="store_true", help="keep a snapshot of each new verdict in tests/cases")
    parser.add_argument("--output", type=Path, default=Path("build/sweep.jsonl"), help="gets every finding")
    parser.add_argument("--resume", action="store_true", help="leave out the cases that the output already has")
    options = parser.parse_args()

    fabrics = [options.fabric] if options.fabric else list(GUESTS)
    with ExitStack() as stack:
        holds = {fabric: stack.enter_context(ExitStack()) for fabric in fabrics}
        pairs = in_parallel(lambda fabric: holds[fabric].enter_context(healthy_pair(fabric)), fabrics)
        steps = read_steps(end for pair in pairs for end in pair.ends)
        cases = choose(steps, options.seed, options.once, options.pairs)
        cases = [case for case in cases if re.search(options.only, str(case))]
        if options.list:
            print(*cases, sep="\n")
            return 0
        if not options.resume:
            options.output.write_text("")
        done = {record["case"] for record in read_records(options.output)}
        in_parallel(lambda pair: Trial(pair).begin(), pairs)

        def sweep_and_release(pair: Pair) -> None:
            with holds[pair.fabric]:
                sweep(pair, [case for case in cases if str(case) not in done], options)

        in_parallel(sweep_and_release, pairs)
    return 0 if report(read_records(options.output)) else 1


if __name__ == "__main__":
    sys.exit(main())
