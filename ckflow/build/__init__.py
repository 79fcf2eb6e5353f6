"""Cached builds of programs and of ckflow's own C tools."""
