"""A model file is refused by name, or else it predicts, and can be saved again."""

import zipfile

from model_kinds import SAVED
from widemargin.formats.loading import read_model

from .model_use import use

# Checksums would stop nearly every change at the door. So an input may also be names and contents
# with this between them, from which a sound archive is made.
SEPARATOR = b"<member>"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return [part for name in archive.namelist() for part in (name.encode(), archive.read(name))]


def seeds():
    for path in sorted(SAVED.glob("*.wm")):
        parts = members(path)
        yield SEPARATOR.join(parts)
        if path.name.startswith("binary"):
            yield path.read_bytes()
            labels = b'"object", "values": [["date", "2020-01-02"], ["Decimal", "1.5"]]'
            yield SEPARATOR.join(parts).replace(b'"<i8"', labels)


def check(data, path):
    if data.startswith(b"PK"):
        path.write_bytes(data)
    else:
        parts = data.split(SEPARATOR)
        names = (name[:20].replace(b"\0", b"").decode("latin-1") or "_" for name in parts[::2])
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in dict(zip(names, parts[1::2])).items():
                archive.writestr(name, content)
    try:
        model = read_model(path)
    except ValueError as error:
        assert str(error).startswith(str(path))
        return
    use(model)
    model.save(path)
    assert repr(read_model(path)) == repr(model)
