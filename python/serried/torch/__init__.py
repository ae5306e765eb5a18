"""Fused optimizers, clipping and collectives for PyTorch. Importing this imports PyTorch.

Its private modules give the operators gradients, and a place in compiled graphs.
"""

from serried.torch._distributed import all_reduce
from serried.torch._norms import clip_grad_norm_
from serried.torch._optimizers import AdamW, Lion

__all__ = ["AdamW", "Lion", "all_reduce", "clip_grad_norm_"]
