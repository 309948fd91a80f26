"""What a process uses, as Linux tells it."""

import os
from pathlib import Path


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pid, field):
    """`field` is VmRSS for resident memory, VmHWM for its peak, or VmData for all that is allocated."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024


def forget_peak_memory(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")
