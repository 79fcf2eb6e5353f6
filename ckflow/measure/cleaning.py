"""Emptying ckflow's folder on a target."""

from shlex import quote

from ckflow.board.lease import Lease
from ckflow.measure.locked_target import open_resolver
from ckflow.model.target import Target
from ckflow.model.workspace import Workspace
from ckflow.transport.file_cache import OWN_FOLDERS


def clean_target(workspace: Workspace, target: Target) -> str:
    """Waits for any run that is using the folder, and gives its path. It works on a full disk."""
    with open_resolver(workspace, target) as resolver:
        link, root = resolver.link, quote(resolver.link.file_cache.root)
        listing = f'for f in {root}/tools/stopwatch-????????????????; do [ -x "$f" ] && echo "$f"; done'
        # Without a stopwatch there, no run can be using the folder.
        leases = [Lease(link, path) for path in link.transport.run(listing).stdout.splitlines()[:1]]
        try:
            link.file_cache.must(f"cd {root} && rm -rf {' '.join(OWN_FOLDERS)}", f"clean {target.name}")
        finally:
            for lease in leases:
                lease.release()
        return link.file_cache.root
