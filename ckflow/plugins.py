"""What the author of a plug-in imports. See docs/plugins.md."""

from ckflow.loading.plugins import BrokenPluginError, Plugin, PluginGroup

__all__ = ["BrokenPluginError", "Plugin", "PluginGroup"]
