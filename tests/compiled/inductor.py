"""What torch itself says that it compiles, to hold recordings against."""

import torch
from torch._inductor import config, ir, scheduler


def scheduled(model, *args, **kwargs):
    """The kinds of the scheduler's groups and library calls, by its own hook."""
    kinds = []

    def note(nodes):
        for node in nodes:
            if not isinstance(node, scheduler.NopKernelSchedulerNode) and not isinstance(node.node, ir.MultiOutput):
                kinds.append("library" if node.is_extern() else "generated")
        return nodes

    torch._dynamo.reset()
    with (
        config.patch(_post_fusion_custom_pass=note, fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        torch.compile(model)(*args, **kwargs)
    torch._dynamo.reset()
    return sorted(kinds)


def explained(model, *args, **kwargs):
    """How many graphs there are, and the lines of the breaks that end one."""
    found = torch._dynamo.explain(model)(*args, **kwargs)
    return found.graph_count, {each.user_stack[-1].lineno for each in found.break_reasons}
