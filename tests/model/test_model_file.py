"""Model.save and load."""

import dataclasses
import datetime as dt
import functools
import json
import pickle
import tracemalloc
import zipfile
from collections.abc import Mapping
from decimal import Decimal

import numpy as np
import pytest

import widemargin as wm
from model_kinds import FIRST_VERSION, KINDS, SAVED, outputs, trained
from widemargin.model import model_file

trained = functools.cache(trained)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def assert_same(found, expected):
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected)
        assert found.dtype.kind == expected.dtype.kind
        assert not found.flags.writeable
    elif dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    else:
        assert (dict(found) if isinstance(found, Mapping) else found) == expected


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    """Change fields and, under names in brackets, arrays. The checksums stay right."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    fields = json.loads(members["model.json"])
    for key, change in changes.items():
        if key.startswith("["):
            dtype, place, value = change
            array = np.frombuffer(members[key[1:-1]], dtype).copy()
            array[place] = value
            members[key[1:-1]] = array.tobytes()
        else:
            fields[key] = fields[key] | change if key in ("kernel", "report", "classes") else change
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (members | {"model.json": json.dumps(fields)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_comes_back(kind, path):
    model, queries = trained(kind)
    model = dataclasses.replace(model, origin={"labels": ["\u00e9", "+1"], "limit": float("inf")})
    model.save(path)
    saved = path.read_bytes()
    loaded = wm.load(path)
    assert_same(loaded, model)
    assert outputs(loaded, queries) == outputs(model, queries)
    assert outputs(pickle.loads(pickle.dumps(loaded)), queries) == outputs(model, queries)
    loaded.save(path)
    assert path.read_bytes() == saved


def test_feature_names_and_a_model_without_support_vectors(path):
    model = wm.train(np.eye(3), [1.0, 1.1, 1.2], task="regress", epsilon=5)
    model = dataclasses.replace(model, feature_names=("a", "b", "\n"), report=None)
    model.save(path)
    assert len(model.support) == 0
    assert_same(wm.load(path), model)


def objects(*labels):
    return np.fromiter(labels, object)


@pytest.mark.parametrize(
    "classes",
    [
        *(np.array([0, 1], dtype) for dtype in ("?", "i1", "u2", "i4", "f2", "f4", "f8")),
        np.array([0, 2**64 - 1], np.uint64),
        np.array(["", "caf\u00e9 \U0001f600"], "U12"),
        np.array([b"\0a", b"\xff"]),
        np.array(["2020-01-01", "2021-06-30"], "M8[D]"),
        np.array([1, 2], "M8[ns]"),
        np.array([1, 2], "m8[15m]"),
        objects("1", "a\0\ud800"),
        objects(True, 2**80),
        objects(0.1, float("inf")),
        objects(b"a", Decimal("1.10")),
        objects(dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3, 4, 5, 6, dt.UTC)),
        objects(dt.time(1, 2), dt.timedelta(-1, 2, 3)),
        objects(np.int8(1), np.datetime64("2020-01")),
    ],
    ids=lambda classes: ascii(classes),
)
def test_labels_keep_their_type(classes, path):
    dataclasses.replace(trained("binary")[0], classes=classes).save(path)
    loaded = wm.load(path).classes
    assert loaded.dtype == classes.dtype
    assert [(type(label), label) for label in loaded] == [(type(label), label) for label in classes]


def test_what_cannot_be_saved_is_named(path):
    with pytest.raises(ValueError, match="callable kernel"):
        wm.train(np.eye(2), [0, 1], kernel=lambda A, B: A @ B.T).save(path)
    with pytest.raises(ValueError, match=r"label \(1, 2\), of type tuple"):
        dataclasses.replace(trained("binary")[0], classes=objects((1, 2), (3, 4))).save(path)
    assert list(path.parent.iterdir()) == []


def test_a_cut_or_changed_file_is_refused_or_unharmed(path):
    model, _ = trained("sparse")
    model.save(path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.wm: "):
            wm.load(path)
    rng = np.random.default_rng(0)
    for place in range(0, len(whole), 3):
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        try:
            assert_same(wm.load(path), model)  # such as a member's date
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("binary", {"version": 3}, "format version 3.*Upgrade"),
        ("binary", {"format": "other"}, "not a widemargin model"),
        ("binary", {"task": "cluster"}, "task"),
        ("binary", {"n_vectors": 2**31 - 1}, "'support' has the wrong size"),
        ("binary", {"n_vectors": -1}, "n_vectors"),
        ("binary", {"n_features": 2**30}, "'vectors' has the wrong size"),
        ("binary", {"n_features": 3.0}, "n_features"),
        ("binary", {"scaled": True}, "'mean' is missing"),
        ("binary", {"kernel": {"name": "callable"}}, "kernel"),
        ("binary", {"kernel": {"gamma": -1}}, "gamma"),
        ("binary", {"kernel": {"degree": 2**31}}, "degree"),
        ("binary", {"classes": {"count": 10**6}}, "count"),
        ("binary", {"classes": {"dtype": "|O"}}, "labels cannot have the type"),
        ("binary", {"classes": {"dtype": "<U99999999"}}, "wrong size"),
        ("binary", {"classes": {"dtype": "object", "values": [["int", "1"]]}}, "labels"),
        ("binary", {"feature_names": ["a"]}, "feature_names"),
        ("binary", {"params": {"a": json.loads("[" * 99 + "]" * 99)}}, "nested"),
        ("binary", {"report": {"steps": ["many"]}}, "steps"),
        ("binary", {"[classes]": ("<i8", slice(2), 5)}, "not all different"),
        ("binary", {"[n_support]": ("<i8", 0, 1000)}, "n_support"),
        ("binary", {"[dual_coef]": ("<f8", 1, np.nan)}, "'dual_coef' holds NaN"),
        ("multiclass", {"[classes]": ("<u4", 0, 2**31)}, "not Unicode"),
        ("precomputed", {"[support]": ("<i8", 0, 36)}, "'support' is out of range"),
        ("precomputed", {"[support]": ("<i8", 0, -1)}, "'support' is out of range"),
        ("sparse", {"[indices]": ("<i4", -1, 3)}, "'indices' is out of range"),
        ("sparse", {"[indices]": ("<i4", slice(None), 1)}, "'indices' is out of order"),
        ("sparse", {"[indptr]": ("<i8", 1, 2**62)}, "'indptr' is out of order"),
        ("sparse", {"[indptr]": ("<i8", -1, 2**62)}, "wrong size"),
        ("standardized", {"[deviation]": ("<f8", 0, 0)}, "deviation"),
        ("prepared", {"encoding": {"columns": 7}}, "encoding"),
    ],
)
def test_a_false_file_is_refused_without_a_large_allocation(kind, changes, cause, path):
    trained(kind)[0].save(path)
    rewrite(path, changes)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"model\.wm: .*{cause}"):
            wm.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_settings_of_any_kind_can_be_shown(command):
    dataclasses.replace(trained("binary")[0], params={"C": 10**400}).save("model.wm")
    assert f"C {10**400}" in command("inspect model.wm").out


def test_compressed_members_are_refused(path):
    trained("binary")[0].save(path)
    rewrite(path, {}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        wm.load(path)


@pytest.mark.parametrize("limit", ["MAX_MODEL_BYTES", "MAX_MODEL_DESCRIPTION_BYTES"])
def test_size_limits_hold_both_ways(limit, path, monkeypatch):
    model, _ = trained("binary")
    model.save(path)
    monkeypatch.setattr(model_file, limit, 100)
    for action in (model.save, wm.load):
        with pytest.raises(ValueError, match="past the limit of 100"):
            action(path)


def test_other_files_are_named_as_such(path):
    for content, cause in ((b"", "empty"), (pickle.dumps([1]), "neither"), (b"1 1:2\n", "neither")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            wm.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_files_from_earlier_releases_predict_the_same(kind):
    for version in range(FIRST_VERSION.get(kind, 1), model_file.VERSION + 1):
        path = SAVED / f"{kind}-v{version}.wm"
        record = json.loads(path.with_suffix(".json").read_text())
        found = outputs(wm.load(path), record["queries"])
        assert found.keys() == record["outputs"].keys()
        for name, expected in record["outputs"].items():
            if isinstance(expected[0], str):
                assert found[name] == expected
            else:
                np.testing.assert_allclose(found[name], expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", ["model.onnx", "model.c", "model.libsvm"])
def test_save_does_not_pose_as_an_export(name, tmp_path):
    with pytest.raises(ValueError, match=r"widemargin\.export"):
        wm.train([[0.0], [1.0]], [0, 1]).save(tmp_path / name)
    assert not list(tmp_path.iterdir())
