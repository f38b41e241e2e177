"""Standby clusters: started at the end of one run, kept paused by their supervisors, and claimed by the next."""

from anykube.cluster.standby.slots import Slot, claim, is_offered, is_self_contained, order, require_possible

__all__ = ["Slot", "claim", "is_offered", "is_self_contained", "order", "require_possible"]
