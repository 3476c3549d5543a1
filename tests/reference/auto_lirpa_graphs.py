"""Writes auto_lirpa_graphs.json. Run it with the Python that `make audit` builds, and audit/ on the path."""

import json
from pathlib import Path

import numpy as np
import torch
from modules import MODULES, restored
from recompute_bounds import recompute

NAMES = ("residual", "residual_batch_norm", "residual_silu", "dense", "dense_tanh", "gated", "gated_tanh")
COLUMNS, WIDTH, ROWS, RADII = 3, 4, 4, (0.05, 0.5)

torch.set_default_dtype(torch.float64)
generator = np.random.default_rng(0)
rows = generator.normal(size=(ROWS, COLUMNS)).round(2)
x, radius = np.tile(rows, (len(RADII), 1)), np.repeat(RADII, ROWS)[:, None]
networks = {}
for name in NAMES:
    state = {
        f"module/{key}": np.array(
            generator.uniform(0.5 if key.endswith("var") else -1, 1, value.shape).round(2)
        )
        for key, value in MODULES[name](COLUMNS, width=WIDTH).state_dict().items()
    }
    module = restored(name, COLUMNS, state, width=WIDTH)
    bounds = recompute(module, {"x": x, "lower": x - radius, "upper": x + radius})
    networks[name] = {"state": state, "bounds": {key: ends[..., 0].round(12) for key, ends in bounds.items()}}
content = {"width": WIDTH, "radii": RADII, "rows": rows, "networks": networks}
Path(__file__).with_suffix(".json").write_text(json.dumps(content, default=np.ndarray.tolist) + "\n")
