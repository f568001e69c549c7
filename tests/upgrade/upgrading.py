"""The step that all tests of an upgrade share. Their guests start with the release."""

import os
from pathlib import Path

from harness import Guest


def upgrade(guest: Guest) -> None:
    guest.write("/root/new.deb", Path(os.environ["RDMACTL_NEW_PACKAGE"]).read_bytes())
    guest.run("dpkg --force-confold --install /root/new.deb")
