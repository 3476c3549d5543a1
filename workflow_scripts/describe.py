"""Average the first seed's curves and bands, for the report's figures."""

import json
from pathlib import Path

from robustsurv.benchmark.specs.scores import DescribeSpec
from robustsurv.benchmark.stages.blocks import model_file, read_block
from robustsurv.benchmark.stages.describe import describe
from robustsurv.methods.candidates import open_stored


def run(spec: DescribeSpec, out: Path) -> None:
    member = read_block(spec.split)[0]
    description = describe(spec, open_stored(spec, spec.models / model_file(member.seed)), member)
    (out / "description.json").write_text(json.dumps(description, allow_nan=False))
