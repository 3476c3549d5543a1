import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.format_2 import write
from models.format_3.write import figures
from numpy.testing import assert_allclose, assert_array_equal

import robustsurv
from robustsurv import Threat, archive
from robustsurv.errors import InputError
from robustsurv.models import Cox

TIMES = [0, 0.1, 1, 3]
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"format_{number}") for number in (1, 2, 3))


def test_a_loaded_model_is_the_same_and_runs_no_pickle(fitted, X, tmp_path, monkeypatch):
    fitted.save(tmp_path / "model")
    for reader in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, reader)
    loaded = robustsurv.load(tmp_path / "model")
    monkeypatch.undo()
    X.loc[0, ["x0", "arm"]] = np.nan
    assert type(loaded) is type(fitted) and loaded.get_params() == fitted.get_params()
    assert_array_equal(loaded.predict(X[X.columns[::-1]]), fitted.predict(X))
    assert_array_equal(loaded.predict_survival(X, TIMES), fitted.predict_survival(X, TIMES))
    assert_array_equal(*(model.survival_bounds(X, TIMES, Threat(eps=0.1)) for model in (loaded, fitted)))


def test_a_defence_and_its_threat_are_saved(quick, X, y, tmp_path):
    threat = Threat(tolerance={"x0": "10%"}, ranges={"x0": (None, 3)}, category_changes=1)
    model = quick("deep_cox", defence="fgsm", threat=threat, ramp_length=1, impute="knn").fit(X, y)
    model.save(tmp_path / "model")
    assert robustsurv.load(tmp_path / "model").get_params() == model.get_params()


def test_a_newer_format_is_refused(fitted, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        fitted.save(tmp_path / "model")
    with pytest.raises(InputError, match="Upgrade robustsurv"):
        robustsurv.load(tmp_path / "model")


def test_a_damaged_file_is_named(fitted, tmp_path):
    path = tmp_path / "damaged"
    fitted.save(path)
    whole = path.read_bytes()
    for content in (whole[:-10], whole[:40], b"", pickle.dumps(fitted)):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged.*cannot be read"):
            robustsurv.load(path)


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.safetensors")), ids=lambda path: path.stem)
def test_files_of_format_1_keep_their_predictions(path):
    stored = json.loads((FORMAT_1 / "expected.json").read_text())
    model, X, expected = robustsurv.load(path), pd.DataFrame(stored["X"]), stored["models"][path.stem]
    assert_allclose(model.predict(X), expected["risk"], atol=1e-8)
    assert_allclose(model.predict_survival(X, stored["times"]), expected["survival"], atol=1e-8)


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.safetensors")), ids=lambda path: path.stem)
def test_files_of_format_2_keep_their_predictions_and_their_types(path, tmp_path):
    robustsurv.load(path).save(tmp_path / "again")
    expected, X = json.loads((FORMAT_2 / "expected.json").read_text())[path.stem], pd.DataFrame(write.ROWS)
    for model in map(robustsurv.load, (path, tmp_path / "again")):
        found = model.predict_survival(X, write.TIMES), *model.survival_bounds(X, write.TIMES, write.THREAT)
        assert_allclose(found, expected, atol=1e-8)
        low, high = model.risk_bounds(X.assign(x0=np.nan), Threat())
        assert (low < model.predict(X)).all() and (model.predict(X) < high).all()


@pytest.mark.parametrize("path", sorted(FORMAT_3.glob("*.safetensors")), ids=lambda path: path.stem)
def test_files_of_format_3_keep_their_bands_and_can_be_pickled(path):
    model, expected = robustsurv.load(path), json.loads((FORMAT_3 / "expected.json").read_text())[path.stem]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(figures(each), expected, atol=1e-8)


def test_every_model_has_a_stored_file(name):
    assert (FORMAT_1 / f"{name}.safetensors").exists(), "Run tests/models/format_1/write.py."


def test_a_flipped_bit_is_refused_or_changes_nothing(X, y, tmp_path):
    model, path = Cox().fit(X[:20], y[:20]), tmp_path / "model"
    model.save(path)
    whole, generator = path.read_bytes(), np.random.default_rng(0)
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << generator.integers(8)
        path.write_bytes(flipped)
        try:
            loaded = robustsurv.load(path)
        except InputError as error:
            assert "damaged" in str(error)
        else:
            assert_array_equal(loaded.predict_survival(X[:20], [0.1]), model.predict_survival(X[:20], [0.1]))


def test_a_saved_file_follows_the_umask(X, y, tmp_path):
    before = os.umask(0o027)
    try:
        Cox().fit(X, y).save(tmp_path / "model")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640]
