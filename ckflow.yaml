# Marks this folder as a ckflow workspace.
