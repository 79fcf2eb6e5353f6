"""Gives the bundled programs and packages the same names in a checkout as in a wheel, for their entry points."""

from ckflow.util.workspace import BUNDLED

__path__ = [str(BUNDLED)]
