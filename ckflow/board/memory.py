"""The memory that a target can give a program."""

import re
from dataclasses import dataclass
from shlex import quote

from ckflow.transport.link import Link
from ckflow.transport.room import refuse, size_text
from ckflow.util.notices import warn_once

# A limit may be set on any cgroup above the shell's own. A container may show only the upper part of that path.
_READ_MEMORY = """
cat proc/meminfo
while IFS=: read -r number controllers path; do
  case ,$controllers, in
    ,,) top=sys/fs/cgroup limit=memory.max used=memory.current ;;
    *,memory,*) top=sys/fs/cgroup/memory limit=memory.limit_in_bytes used=memory.usage_in_bytes ;;
    *) continue ;;
  esac
  while :; do
    [ -r "$top$path/$limit" ] && echo cgroup $(cd "$top$path" && cat $limit $used memory.stat)
    case $path in */*) path=${path%/*} ;; *) break ;; esac
  done
done < proc/self/cgroup
"""


@dataclass(frozen=True, order=True)
class Memory:
    """What a new program could take without swapping, and the most that there is."""

    available_bytes: int
    total_bytes: int
    is_of_cgroup: bool = False


def read_memory(link: Link) -> Memory | None:
    """The tightest of the machine's memory and its cgroups' limits, as they are now. None if it does not say."""
    said = link.transport.run(f"cd {quote(link.target.sysroot or '/')} || exit{_READ_MEMORY}").stdout
    kilobytes = {name: int(number) for name, number in re.findall(r"^(\S+):\s+(\d+) kB", said, re.MULTILINE)}
    found = []
    if "MemTotal" in kilobytes and "MemFree" in kilobytes:
        # Linux before 3.14 has no MemAvailable.
        reclaimable = sum(kilobytes.get(name, 0) for name in ("MemFree", "Active(file)", "Inactive(file)"))
        found.append(Memory(1024 * kilobytes.get("MemAvailable", reclaimable), 1024 * kilobytes["MemTotal"]))
    for limit, used, statistics in re.findall(r"^cgroup (\d+) (\d+)(.*)", said, re.MULTILINE):
        # Cached files count as used, but give way. Version 1 has those of the cgroups below under total_.
        cached = re.findall(r" total_(?:in)?active_file (\d+)", statistics)
        cached = cached or re.findall(r" (?:in)?active_file (\d+)", statistics)
        available = int(limit) - int(used) + sum(map(int, cached))
        found.append(Memory(max(available, 0), int(limit), is_of_cgroup=True))
    return min(found, default=None)


def require_memory(link: Link, work_bytes: int, file_bytes: int) -> None:
    """Refuse work that will not fit. `file_bytes` are yet to be copied into a folder that is held in memory."""
    name = link.target.name
    memory = read_memory(link)
    if memory is None:
        warn_once(f"{name} does not say how much memory it has, so the work may not fit.")
        return
    if work_bytes + file_bytes <= memory.available_bytes:
        return
    figures = f"the work needs {size_text(work_bytes + file_bytes)} of memory"
    fix = "Make it smaller"
    if file_bytes:
        figures += f", {size_text(file_bytes)} of it for files in {link.file_cache.root}, which is held in memory"
        fix += ", give the target a workdir on a disk"
    figures += f", and {name} has {size_text(memory.available_bytes)} available of {size_text(memory.total_bytes)}"
    if memory.is_of_cgroup:
        figures += ", its cgroup's limit"
        fix += ", or raise the limit"
    elif work_bytes + file_bytes < memory.total_bytes:
        fix += ", or stop other programs"
    else:
        fix += ", or use a target with more memory"
    refuse(figures, fix)


def require_host_memory(host: Link, work_bytes: int, fix: str) -> None:
    """Refuse work that the host does for a point, such as a reference, if it will not fit."""
    memory = read_memory(host)
    if memory is None:
        warn_once("the host does not say how much memory it has, so its share of the work may not fit.")
    elif work_bytes > memory.available_bytes:
        available, total = size_text(memory.available_bytes), size_text(memory.total_bytes)
        refuse(f"the host needs {size_text(work_bytes)} of memory, and has {available} available of {total}", fix)
