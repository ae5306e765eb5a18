"""The operators under JAX's transformations. Importing this imports JAX.

It is loaded on first need. Import it yourself only to pass rows of NumPy arrays to a jitted
function before serried has seen a JAX array.
"""

import jax

from serried import _pytrees
from serried._versions import require

require(jax, "0.8", "a call under jax.jit, jax.grad or jax.vmap")
_pytrees.register()
