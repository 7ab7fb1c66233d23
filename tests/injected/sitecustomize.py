"""Makes a real training process meet a fault at an exact moment. Python runs this at start-up.

FAULT is JSON: `during` is step, validation or save; `call` counts those from 1; `rank` is the worker; and
`action` is raise, nan, nan-from-now, out-of-memory, or a signal's name, which `to` may send to the parent.
"""

import json
import os
import signal
import time

fault = json.loads(os.environ["FAULT"])


def trigger(learner):
    if fault["action"] == "raise":
        raise ZeroDivisionError("an injected fault")
    if fault["action"] == "out-of-memory":  # once, in the pass that `where` names

        def fail(*_):
            hook.remove()
            raise RuntimeError("CUDA error: out of memory")

        layer = learner.model.encoder[0]
        weight = layer.feed_forward.outer.weight
        hook = (
            layer.register_forward_hook(fail) if fault["where"] == "forward" else weight.register_hook(fail)
        )
        return None
    if fault["action"].startswith("nan"):
        hook = learner.model.output_weight.register_hook(lambda grad: grad * float("nan"))
        return hook.remove if fault["action"] == "nan" else None
    os.kill(os.getppid() if fault.get("to") == "parent" else os.getpid(), signal.Signals[fault["action"]])
    time.sleep(0.5)  # for a parent to pass it on
    return None


def inject(owner, name):
    original = getattr(owner, name)
    calls = 0

    def faulty(first, *arguments):
        nonlocal calls
        calls += 1
        undo = trigger(first) if calls == fault["call"] else None
        result = original(first, *arguments)
        if undo:
            undo()
        return result

    setattr(owner, name, faulty)


if int(os.environ.get("RANK", 0)) == fault.get("rank", 0) and ("RANK" in os.environ or "rank" not in fault):
    from nmtkit.training import learner
    from nmtkit.training.run import checkpoints
    from nmtkit.training.validation import validator as validation

    targets = {
        "step": (learner.Learner, "update"),
        "validation": (validation.Validator, "__call__"),
        "save": (checkpoints, "save_tensors"),  # the weights are written, and the optimiser's state is not
    }
    inject(*targets[fault["during"]])
