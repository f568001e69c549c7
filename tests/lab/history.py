"""What the tests of the recorder have in common."""

from typing import Any

from harness import Guest, wait_for

RECORD = "/var/lib/rdmactl/history.jsonl"
WORKED = "/run/rdmactl/recorder/ports.json"


def events(guest: Guest, code: str | None = None, options: str = "", user: str = "root") -> list[Any]:
    reply = guest.rdmactl(f"history {options}", user=user)
    return [event for event in reply["events"] if code in (None, event["code"])]


def wait_for_event(guest: Guest, code: str, *, ended: bool = False, after: int = 0) -> Any:
    """The event with this code that follows the first `after` of them."""
    __tracebackhide__ = True

    def found() -> Any:
        later = events(guest, code)[after:]
        return later[0] if later and (later[0]["ended"] is not None or not ended) else None

    return wait_for(found, f"{guest} to record {code}")


def wait_until_remembered(guest: Guest, count: int) -> None:
    guest.wait_until(f"[[ $(jq '.ports | length' {WORKED}) -ge {count} ]]")


def of_the_present(findings: Any) -> list[Any]:
    """Without the recorder's warnings of earlier errors, which come whenever it next reads the counters."""
    return [one for one in findings if one["severity"] == "error" or not one["message"].endswith("within 15 minutes")]


def clock(guest: Guest, script: str = ":") -> float:
    """The guest's time, just after the script."""
    return float(guest.out(f"{{ {script}; }} >/dev/null; echo $EPOCHREALTIME"))


def recorder_pid(guest: Guest) -> int:
    """It is the daemon's child that has the record open."""
    return int(wait_for(lambda: guest.out(f"find /proc/[0-9]*/fd -lname {RECORD} | cut -d/ -f3", code=None), "it"))


def set_carrier(guest: Guest, link: str, state: str) -> None:
    """Pulls or plugs the cable of fab0 or fab1, which unlike `ip link set` the guest is only told of."""
    guest.machine.monitor(f"set_link {link} {state}")
