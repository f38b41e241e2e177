"""Test a Kubernetes component on any Kubernetes version, on real multi-node clusters."""
