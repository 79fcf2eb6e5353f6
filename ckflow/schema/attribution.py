"""Who measured a point, and in which CI job. It is recorded only if the user asks, and decides nothing."""

import os
import re
from dataclasses import dataclass

from ckflow.util.errors import InputError

#: The variable that stands in for each flag. The keys are fields of a point's `source`, and columns.
VARIABLES = {"measured_by": "CKFLOW_MEASURED_BY", "job_url": "CKFLOW_JOB_URL"}
LONGEST = 500
#: With no user or password before the host.
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#@\\]+([/?#]\S*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Attribution:
    """What new points say of who measured them. Each field may be empty."""

    measured_by: str = ""
    job_url: str = ""

    @classmethod
    def asked(cls, measured_by: str | None = None, job_url: str | None = None) -> "Attribution":
        """What the flags say, or else their variables. An empty flag turns its variable off."""
        return cls(_checked("measured_by", measured_by), _checked("job_url", job_url))


def is_web_address(text: str) -> bool:
    """Whether text is safe to make a link of. A stranger's point may hold any."""
    return text.isprintable() and _WEB_ADDRESS.fullmatch(text) is not None


def _checked(field: str, given: str | None) -> str:
    """The errors do not repeat the text, since it may hold a password."""
    origin = f"${VARIABLES[field]}" if given is None else f"--{field.replace('_', '-')}"
    text = (os.environ.get(VARIABLES[field], "") if given is None else str(given)).strip()
    if len(text) > LONGEST or not text.isprintable():
        raise InputError(f"{origin} is not one line of at most {LONGEST} printable characters.", "Shorten it.")
    if field == "job_url" and text and not is_web_address(text):
        raise InputError(
            f"{origin} is not the address of a web page.",
            "Give one that starts with https:// or http://, and has no user, password or space.",
        )
    return text
