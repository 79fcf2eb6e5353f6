"""Translating a program of Collective Knowledge (CK) into a program.yaml."""
