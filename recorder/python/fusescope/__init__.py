"""Record a PyTorch forward pass as a nested graph.

recording = fusescope.record(model, args)
recording.save("net.fsr")
recording.export("net.svg", depth=2)
"""

# ruff: noqa: E402
from . import _building

_building.provide()  # All the rest imports the native module.

from ._build import VERSION as __version__
from ._errors import Error
from .comparing import compare
from .compiling import GraphReport, reports
from .compiling import register as _register
from .fusing import fuse
from .recorder import Recorder, record
from .recording import Recording

__all__ = ["Error", "GraphReport", "Recorder", "Recording", "__version__", "compare", "fuse", "record", "reports"]

_register()
