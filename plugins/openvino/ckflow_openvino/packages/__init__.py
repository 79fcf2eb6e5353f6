"""Each sub-folder is a ckflow package."""
