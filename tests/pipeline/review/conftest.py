import os
import sys
from pathlib import Path

import pytest

from tests.pipeline.review.github_stand_in import GitHub
from tests.pipeline.review.model_stand_in import Model


@pytest.fixture(scope="module", autouse=True)
def ruff_on_the_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        yield


@pytest.fixture(scope="module")
def module_github(tmp_path_factory):
    with GitHub(tmp_path_factory.mktemp("github")) as server:
        yield server


@pytest.fixture(scope="module")
def module_model():
    with Model() as server:
        yield server


@pytest.fixture
def github(module_github):
    yield module_github
    module_github.reset()


@pytest.fixture
def model(module_model):
    yield module_model
    module_model.reset()
