"""Which of a config's schemes is for a layer, by the layer's name."""

import fnmatch
import re
from collections.abc import Mapping
from typing import Any


def for_layer(config: Any, layer: str) -> Any:
    """The config with only the schemes that its library would give that linear layer."""
    if not isinstance(config, Mapping):
        return config
    if groups := config.get("config_groups"):
        ranks = {name: _rank(group.get("targets") or (), layer) for name, group in groups.items()}
        return {**config, "config_groups": {it: groups[it] for it in groups if ranks[it] == min(ranks.values())}}
    if config.get("quant_method") == "quark":
        by_name = [it for key, it in (config.get("layer_quant_config") or {}).items() if fnmatch.fnmatch(layer, key)]
        by_type = (config.get("layer_type_quant_config") or {}).get("Linear")
        own = by_name[0] if by_name else by_type or config.get("global_quant_config")
        return {**config, "global_quant_config": own, "layer_quant_config": {}, "layer_type_quant_config": {}}
    return config


def _rank(targets: Any, layer: str) -> int:
    """compressed-tensors prefers a whole name to a pattern, and that to a class."""
    has_pattern = any(it.startswith("re:") and re.match(it[3:], layer) for it in targets)
    return [layer in targets, has_pattern, "Linear" in targets, True].index(True)
