import pytest
from report.examples import HOSTILE, Page, described, made_up_run, simulated_block, write_inputs, write_study

from robustsurv import Threat


@pytest.fixture(scope="session")
def block(tmp_path_factory):
    folder = tmp_path_factory.mktemp("block")
    return folder, *simulated_block(folder)


@pytest.fixture(scope="session")
def description(block):
    return described(block[0], Threat(eps=1, category_changes=None))


@pytest.fixture(scope="session")
def page(tmp_path_factory, description):
    """Two datasets, two metrics, the bracket, two faults in two sizes and a study, with awkward names."""
    folder = tmp_path_factory.mktemp("page")
    run = made_up_run(
        datasets=["zinc", HOSTILE],
        methods=["baseline", "sawar"],
        faults=["site_bias", HOSTILE],
        fault_multiples=[1, 2],
    )
    inputs = write_inputs(folder, run, description) | {"study/levels": write_study(folder / "study")}
    page = Page(inputs, folder / "out")
    page.inputs = inputs
    return page


@pytest.fixture(scope="session")
def packed_page(tmp_path_factory, page):
    """The same, as if it were so large that all but its first figures are compressed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("robustsurv.report.build.PLAIN_FIGURES", 20_000)
        return Page(page.inputs, tmp_path_factory.mktemp("packed"))
