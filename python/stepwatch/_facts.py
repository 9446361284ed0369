"""The old name of what is now in these modules. Delete it once nothing imports it."""

from ._containment import contained as contained
from ._containment import unhooked as unhooked
from ._torch_distributed import if_initialized

distributed = if_initialized
