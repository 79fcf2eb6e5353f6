"""What hooks and packages that were written for earlier releases rely on."""

import inspect


def is_helper_named_as_hook(name: str, value: object) -> bool:
    """The first release had no `select` hook, so that name may be a helper or the standard module.

    It is the hook only if its one parameter is named as the hook's is.
    """
    if name != "select":
        return False
    return not inspect.isfunction(value) or list(inspect.signature(value).parameters) != ["choices"]


class OldSettingNames:
    """Members of `Setting` under their old names."""

    offer = property(lambda setting: setting.available)


class OldTrialNames:
    """Members of `Trial` under their old names."""

    machine = property(lambda trial: trial.locked)


class OldLinkNames:
    """Members of `Link` under their old names."""

    depot = property(lambda link: link.file_cache)
