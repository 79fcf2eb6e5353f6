"""The kernel's side of a fake sysfs: requests for clock limits, the limits that it shows, and their rounding.

Run as a script, it is a target's `as_root`: it runs a command, and then acts on the limits that the command wrote.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


class Kernel:
    """The cpufreq and devfreq limits of a tree. A limit is named by its file's path in the tree."""

    def __init__(self, root):
        self.root = Path(root)
        self._state = self.root.with_name("kernel.json")
        self.as_root = (sys.executable, "-IS", __file__, str(root))

    def boot(self):
        """Take the limits in the tree as the user's requests."""
        self._state.write_text(json.dumps({"user": {}, "others": {}}))
        self.settle()
        return self

    def requests(self):
        """What was last written to each limit, which no file shows."""
        return json.loads(self._state.read_text())["user"]

    def impose(self, limit, rate):
        """Make a request from within the kernel, as cooling or a touch boost does. None withdraws it."""
        state = json.loads(self._state.read_text())
        state["others"][limit] = rate
        self._state.write_text(json.dumps(state))
        self.settle()

    def settle(self):
        """Take each limit that was written as a request, and show the tightest requests in its place."""
        state = json.loads(self._state.read_text())
        for path in self.root.glob("sys/**/*max_freq"):
            if path.name in ("scaling_max_freq", "max_freq"):
                self._settle_clock(str(path.relative_to(self.root)), state["user"], state["others"])
        self._state.write_text(json.dumps(state))

    def _settle_clock(self, ceiling, user, others):
        floor = ceiling.replace("max_freq", "min_freq")
        for limit in (floor, ceiling):
            if (self.root / limit).stat().st_mtime:
                user[limit] = int((self.root / limit).read_text())
        folder = (self.root / ceiling).parent
        if "devfreq" in ceiling:
            rates = [int(word) for word in (folder / "available_frequencies").read_text().split()]
            # Requests are kept in kHz, rounded outwards, and a ceiling of 0 is none.
            low, high = user[floor] // 1000 * 1000, -(-user[ceiling] // 1000) * 1000 or max(rates)
        else:
            rates = [int((folder / f"cpuinfo_{end}_freq").read_text()) for end in ("min", "max")]
            low, high = user[floor], user[ceiling]
        high = min(high, max(rates), others.get(ceiling) or high)
        low = min(high, max(low, min(rates), others.get(floor) or low))
        for limit, rate in ((floor, low), (ceiling, high)):
            (self.root / limit).write_text(f"{rate}\n")
            os.utime(self.root / limit, (0, 0))  # so that the next write is seen, even of the same number


if __name__ == "__main__":
    code = subprocess.run(sys.argv[2:], check=False).returncode
    if " > " in sys.argv[-1]:
        Kernel(sys.argv[1]).settle()
    sys.exit(code)
