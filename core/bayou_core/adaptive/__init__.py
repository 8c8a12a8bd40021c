"""AdaptiveNB. To follow an event, read `model`, `packing`, `steps`, then the kernels that it calls."""

from bayou_core.adaptive.model import AdaptiveNB

__all__ = ["AdaptiveNB"]
