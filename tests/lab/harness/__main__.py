"""The verbs of `./run lab`."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import lab
from harness.machine import OLDEST, SUITES, LabError, image


def guest_name(text: str) -> str:
    name = text if text in SUITES else f"node{text}"
    if name not in SUITES:
        raise argparse.ArgumentTypeError(f"the guests are {', '.join(SUITES)}")
    return name


def images(_: argparse.Namespace) -> int:
    lab.in_parallel(image, set(SUITES.values()) - {OLDEST})
    return 0


def up(arguments: argparse.Namespace) -> int:
    with lab.hold(*arguments.guests) as guests:
        for guest in guests:
            guest.machine.note("temporary", "")
            print(f"{guest} is ready: {guest.suite}, Linux {guest.out('uname -r')}")
    return 0


def ssh(arguments: argparse.Namespace) -> int:
    with lab.visit(arguments.guest) as guest:
        return subprocess.call([*guest.ssh(), *arguments.command])


def hold(arguments: argparse.Namespace) -> int:
    # Read the script first, or the first ssh in it would swallow the rest.
    shell = ["bash"] if sys.stdin.isatty() else ["bash", "-c", sys.stdin.read()]
    with lab.hold(*arguments.guests) as guests, tempfile.TemporaryDirectory() as commands:
        for guest in guests:
            command = Path(commands, guest.name)
            command.write_text(f'#!/bin/sh\nexec {shlex.join(guest.ssh())} "$@"\n', encoding="utf-8")
            command.chmod(0o755)
        return subprocess.call(shell, env={**os.environ, "PATH": f"{commands}:{os.environ['PATH']}"})


def down(arguments: argparse.Namespace) -> int:
    lab.down(arguments.temporary)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lab")
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    verb = verbs.add_parser("images", help="build the guest images")
    verb.set_defaults(action=images)
    for action, text in (
        (up, "boot guests and keep them"),
        (hold, "run a host shell, or the script on standard input, with a command for each guest"),
    ):
        verb = verbs.add_parser(action.__name__, help=text)
        verb.add_argument("guests", nargs="*", type=guest_name, default=["node1", "node2"])
        verb.set_defaults(action=action)
    verb = verbs.add_parser("ssh", help="a root shell on a guest, or one command")
    verb.add_argument("guest", nargs="?", type=guest_name, default="node1")
    verb.add_argument("command", nargs=argparse.REMAINDER)
    verb.set_defaults(action=ssh)
    verb = verbs.add_parser("down", help="stop the guests and remove their network")
    verb.add_argument("--temporary", action="store_true", help="only those that a test run booted")
    verb.set_defaults(action=down)

    arguments = parser.parse_args()
    if "guests" in arguments:
        arguments.guests = sorted(set(arguments.guests))
    try:
        return int(arguments.action(arguments))
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
