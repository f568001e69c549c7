"""A whole scan beside ibnetdiscover and ibqueryerrors together, on ibsim."""

from collections.abc import Iterator

from fabrics import our_links, stock_links
from harness import Guest
from ibsim import KEEP_LINK_MODES, Fabric, fat_tree
from measure import FIGURES, alternate, compared, table, wall_time

# Leaves, spines and hosts on a leaf; and the pairs to time.
SIZES = (((18, 10, 33), 7), ((128, 32, 32), 3))
STOCK = "; ".join(Fabric.on("ours", f"{tool} || true") for tool in ("ibnetdiscover", "ibqueryerrors"))
PEAK = "systemctl show --value --property MemoryPeak rdmactld"


def packets_of_stock_tools(guest: Guest) -> int:
    """Each is one write to the simulator's socket."""
    guest.write("/run/stock.sh", STOCK)
    guest.run("strace -f --seccomp-bpf -e trace=write -s 0 -o /run/calls bash /run/stock.sh >/dev/null", timeout=3600)
    return int(guest.out("grep -c ' 288) *= 288' /run/calls"))


def measured(guest: Guest) -> Iterator[tuple[object, ...]]:
    fabric = Fabric(guest)
    guest.write("/etc/ibsim.env", "IBSIM_SIZES=-N 5000 -S 200 -P 20000 -L 8192\n")
    for shape, pairs in SIZES:
        fabric.reset(fat_tree(*shape))
        fabric.start_plain("low", 5, "master", options=KEEP_LINK_MODES + "sweep_interval 0\n", timeout=3600)
        guest.run("systemctl restart rdmactld")
        scan = guest.rdmactl("fabric scan --timeout 900", timeout=1000)
        assert scan["findings"] == [] and our_links(guest) == stock_links(guest)
        times = alternate(lambda: wall_time(guest, "rdmactl fabric scan --timeout 900"), lambda: wall_time(guest, STOCK), pairs)
        nodes = scan["counts"]["switches"] + scan["counts"]["adapters"]
        yield nodes, *compared(times), scan["packets"], packets_of_stock_tools(guest), int(guest.out(PEAK)) >> 20


def bench_scan(node4: Guest) -> None:
    table(("Nodes; times in ms", *FIGURES, "Our MADs", "Stock MADs", "Our peak, MiB"), measured(node4))
