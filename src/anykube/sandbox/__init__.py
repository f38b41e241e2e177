"""Machines on a private network, made of namespaces, cgroups and runc. Knows no Kubernetes."""
