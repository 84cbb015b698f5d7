"""The reader of LIBSVM data accepts just what a naive one does, and gives the same numbers."""

import math
import re

from widemargin.core.arrays import Csr
from widemargin.core.limits import MAX_FEATURES
from widemargin.formats.libsvm.data import read_libsvm
from widemargin.formats.libsvm.text import LibsvmError

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
PAIR = re.compile(rf"([0-9]+):[ \t]*({NUMBER}) ")
LINE = re.compile(rf" *({NUMBER}) +(?:qid:[^ ]* +)?((?:[0-9]+: *{NUMBER} +)*)")


def seeds():
    yield b"+1 1:0.5 3:-1e-3 # note\r\n-1 qid:4\t2:7\n\n3\n"
    yield b"\xef\xbb\xbf0.25 0:0.12345678901234567 2147483646:9007199254740993"
    yield b"1 1:1.234567890123456789e-40 2:8.98846567431158e307 3:4.9e-324 4:0\n"


def naive_rows(data):
    """Each row's label and pairs, or None if the file is malformed."""
    rows = []
    for line in re.split("[\r\n]", data.decode("utf-8-sig", "replace")):
        line = line.partition("#")[0].replace("\t", " ") + " "
        if not line.strip(" "):
            continue
        if not (match := LINE.fullmatch(line)):
            return None
        pairs = [(float(index), float(value)) for index, value in PAIR.findall(match[2])]
        indices = [index for index, _ in pairs]
        if indices != sorted(set(indices)) or max(indices, default=0) > MAX_FEATURES:
            return None
        rows.append((float(match[1]), dict(pairs)))
    finite = all(math.isfinite(x) for label, pairs in rows for x in (label, *pairs.values()))
    return rows if finite and any(pairs for _, pairs in rows) else None


def check(data, path):
    path.write_bytes(data)
    expected = naive_rows(data)
    try:
        read = read_libsvm(path)
    except LibsvmError:
        assert expected is None
        return
    rows = read.rows
    if isinstance(rows, Csr):
        found = zip(rows.entry_rows(), rows.indices, rows.data)
    else:
        found = zip(*rows.nonzero(), rows[rows.nonzero()])
    assert [(row, column + read.index_base, value) for row, column, value in found] == [
        (row, index, value)
        for row, (_, pairs) in enumerate(expected)
        for index, value in pairs.items()
        if value
    ]
    assert read.targets.tolist() == [label for label, _ in expected]
    assert all(float(spelling) == label for label, spelling in read.spellings.items())
