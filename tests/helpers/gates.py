"""The gate with one limit for everything, as --fail-if-worse gives it without a ckflow.yaml."""

from ckflow.analysis.compare import gate
from ckflow.analysis.policy import Policy
from ckflow.report.text import gate as text


def apply_gate(comparison, percent):
    return gate.apply_gate(comparison, Policy(percent))


def gate_error(comparison, percent):
    return text.gate_error(apply_gate(comparison, percent))


def pass_lines(comparison):
    return text.pass_lines(apply_gate(comparison, 5))
