"""Other tools' models as problems. None of those tools is imported.

>>> imported = from_mdptoolbox([[[1.0]], [[1.0]]], [[1.0, 2.0]])
>>> imported.problem(discount=0.9)["model"]["table"]["columns"]["reward"]
[1.0, 2.0]
"""

from wmdp_engine.formats.importers.arrays import from_mdptoolbox, from_quantecon
from wmdp_engine.formats.importers.checkers import Objective
from wmdp_engine.formats.importers.craam import from_craam
from wmdp_engine.formats.importers.d4rl import from_d4rl, from_minari
from wmdp_engine.formats.importers.drn import from_drn
from wmdp_engine.formats.importers.gymnasium import from_gymnasium
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.formats.importers.intervalmdp import from_intervalmdp
from wmdp_engine.formats.importers.prism import from_prism, from_storm

__all__ = [
    "Imported",
    "Objective",
    "from_craam",
    "from_d4rl",
    "from_drn",
    "from_gymnasium",
    "from_intervalmdp",
    "from_mdptoolbox",
    "from_minari",
    "from_prism",
    "from_quantecon",
    "from_storm",
]
