import json

import pytest
from workflow.project import TINY, Project, copy_checkout


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The tiny benchmark, built from nothing and committed. Tests work on copies of it."""
    project = Project(tmp_path_factory.mktemp("built") / "project")
    copy_checkout(project.folder)
    (project / "params.yaml").write_text(json.dumps(TINY))
    project.run("git", "init", "--quiet")
    project.jobs = project.jobs_of("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy(tmp_path / "my project")
