"""Points and programs that leave or enter a workspace: export, import and replay."""
