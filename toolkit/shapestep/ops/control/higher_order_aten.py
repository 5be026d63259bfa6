"""The control flow of torch.export, which needs no adapting."""

from shapestep.ops import register
from shapestep.ops.control import If
from shapestep.ops.control.loop import While

register("aten", "higher_order.cond")(If)
register("aten", "higher_order.while_loop")(While)
