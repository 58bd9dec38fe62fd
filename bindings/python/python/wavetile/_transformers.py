"""Makes `experts_implementation="wavetile"` known to transformers, whichever of the two is imported first.

Importing transformers from here would cost every other user seconds.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_REGISTRY = "transformers.integrations.moe"


def experts_forward(module: Any, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
    import wavetile.torch._transformers as tensors

    return tensors.forward(module, hidden_states, top_k_index, top_k_weights)


def _register(registry: ModuleType) -> None:
    if hasattr(registry, "ExpertsInterface"):
        registry.ExpertsInterface.register("wavetile", experts_forward)


class _Watcher:
    """Registers once that module has run, and leaves finding and loading it to the usual finders."""

    def __init__(self) -> None:
        self.is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _REGISTRY or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            loader.exec_module = execute_and_register
        return spec


def announce() -> None:
    if _REGISTRY in sys.modules:
        _register(sys.modules[_REGISTRY])
    else:
        sys.meta_path.insert(0, _Watcher())
