"""eole's command line, run in its own environment, with no dropout inside the feed-forward layer.

The paper has none there, eole has no option for it, and leaving it on would only slow eole down.
"""

from eole.bin.main import main
from eole.modules.transformer_mlp import MLP
from torch import nn

_init = MLP.__init__


def _init_without_inner_dropout(self: MLP, *arguments: object, **options: object) -> None:
    _init(self, *arguments, **options)
    self.dropout_1 = nn.Identity()


if __name__ == "__main__":
    MLP.__init__ = _init_without_inner_dropout
    main()
