"""The names by which hooks and packages of earlier releases know the members of what they are given."""


class OldSettingNames:
    """For `Setting`."""

    offer = property(lambda setting: setting.available)


class OldTrialNames:
    """For `Trial`."""

    machine = property(lambda trial: trial.locked)


class OldLinkNames:
    """For `Link`."""

    depot = property(lambda link: link.file_cache)
