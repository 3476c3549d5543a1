"""Average the first seed's curves and bands, for the report's figures."""

import json
from pathlib import Path

from robustsurv.benchmark.specs.scores import DescribeSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.describe import describe
from robustsurv.benchmark.stages.trained import open_model


def run(spec: DescribeSpec, out: Path) -> None:
    member = read_block(spec.split)[0]
    description = describe(spec, open_model(spec, spec.models, member.seed), member)
    (out / "description.json").write_text(json.dumps(description, allow_nan=False))
