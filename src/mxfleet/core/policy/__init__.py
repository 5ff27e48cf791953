"""Decides who may do what: the gate, approvals, budgets and the audit log."""
