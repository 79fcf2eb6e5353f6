"""Why a target refuses perf events, and how to allow them."""

import errno


def how_to_allow(*, is_android: bool) -> str:
    """The way to let this user's perf events see the kernel."""
    if is_android:
        return "Allow it: adb shell setprop security.perf_harden 0"
    return "Allow it there: sudo sysctl kernel.perf_event_paranoid=1"


def advice_for(code: int, *, is_android: bool) -> str:
    """What to do about an error from perf_event_open that bars every event. Empty for any other."""
    if code == errno.EACCES:
        return how_to_allow(is_android=is_android)
    if code == errno.EPERM:
        return (
            "A seccomp filter, such as Docker's, forbids perf_event_open, and no sysctl changes that. "
            "Start the container with --cap-add PERFMON, or with SYS_ADMIN before Linux 5.8."
        )
    if code == errno.ENOSYS:
        return "Its kernel was built without CONFIG_PERF_EVENTS, or a sandbox or an emulator hides perf_event_open."
    return ""
