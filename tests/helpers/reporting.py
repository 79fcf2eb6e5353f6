"""A command that reports a figure."""


def reporting(command):
    """Flags for a command whose metric v is what `command` prints."""
    return "--command", f'printf \'{{"v": %s}}\' "$({command})" > "$CKFLOW_RESULT"'
