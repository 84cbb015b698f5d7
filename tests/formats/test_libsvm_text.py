"""Reading LIBSVM data files."""

import bz2
import gzip
import lzma
import re
from fractions import Fraction

import numpy as np
import pytest

from widemargin.core.arrays import Csr
from widemargin.formats.libsvm import text as libsvm_text
from widemargin.formats.libsvm.data import kernel_block, read_libsvm
from widemargin.formats.libsvm.parser import LineError, parse_lines

CLEAN = "1 1:0.5 3:0.001\n-1 2:2\n1\n-1 1:-4 2:1 3:7\n"
ROWS = [[0.5, 0, 0.001], [0, 2, 0], [0, 0, 0], [-4, 1, 7]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.svm", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_libsvm(tmp_path / name, **options)

    return read


def dense(rows):
    return rows.toarray() if isinstance(rows, Csr) else rows


def assert_rounded_as_python_does(words):
    parsed = parse_lines("\n".join(words) + "\n", 1)[1][:, 0]
    expected = np.array([float(word) for word in words])
    wrong = np.flatnonzero(parsed.view(np.int64) != expected.view(np.int64))
    assert [words[place] for place in wrong] == []


@pytest.mark.parametrize("form", ["%g", "%.6f", "%.15g", "%.16g", "%.17g", "%.18e", "%.25e"])
def test_numbers_are_correctly_rounded(form):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(20_000) * 10.0 ** rng.integers(-90, 90, 20_000)
    assert_rounded_as_python_does([form % number for number in numbers])


def test_numbers_beside_a_midpoint_are_correctly_rounded():
    rng = np.random.default_rng(1)
    words = []
    for power in rng.integers(-70, 70, 4000).tolist():
        low = rng.uniform(1, 9.9) * 10.0 ** (power + 18)
        midpoint = (Fraction(low) + Fraction(np.nextafter(low, np.inf))) / 2
        digits = round(midpoint / Fraction(10) ** power)
        words += [f"{digits + step}e{power}" for step in range(-3, 4)]
    assert_rounded_as_python_does(words + [str(2**53 + step) for step in range(-4, 9)])


def test_unusual_numbers():
    assert_rounded_as_python_does(
        [
            *("-0", "+.5", "5.", "1E+2", "0e999999999999999999999", "1e-999", "4.9e-324"),
            *("2.2250738585072011e-308", "1.7976931348623157e308", str(2**64), str(10 * 2**64)),
            *("0." + "0" * 400 + "1e401", "0" * 30 + "7", "9" * 19, "1" + "0" * 30),
        ]
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", " \n "),
        CLEAN.replace(":", ": "),
        "# made by hand\n" + CLEAN.replace("\n", " # 9:9 \u00e9\n").replace("2 #", "2#"),
        b"# Latin-1 \xe9\n" + CLEAN.encode(),
        re.sub(r"(?m)^(-?1)", r"\1 qid:7", CLEAN),
        re.sub(r"(?m)^1", "+1.0", CLEAN),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("-1 2:2", "-1 1:0 2:2"),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
    ],
)
@pytest.mark.parametrize("chunk_size", [1, 7, 2**20])
def test_variants_read_as_the_clean_file(read, text, chunk_size, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", chunk_size)
    data = read(text)
    assert dense(data.rows).tolist() == ROWS
    assert data.targets.tolist() == [1, -1, 1, -1]
    assert data.index_base == 1


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert read(packed, "data" + suffix).rows.tolist() == ROWS
    for damaged in (packed[:-9], packed[:12] + bytes(20) + packed[32:], CLEAN):
        with pytest.raises(ValueError, match=f"data{suffix}: it cannot be read"):
            read(damaged, "data" + suffix)


def test_encoding_and_title_lines(read):
    text = ("Title\n" + CLEAN).encode("utf-16")
    assert read(text, encoding="utf-16", skip_rows=1).rows.tolist() == ROWS
    with pytest.raises(ValueError, match="line 1: .*UTF-16"):
        read(text)
    with pytest.raises(ValueError, match="unknown encoding"):
        read(text, encoding="klingon")


@pytest.mark.parametrize("density", [0.02, 0.9])
@pytest.mark.parametrize("base", [0, 1])
def test_random_rows_round_trip(read, density, base, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", 500)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 40)) * (rng.random((200, 40)) < density)
    X[-1, [0, -1]] = 1
    y = rng.standard_normal(200)
    lines = (
        " ".join([str(label), *(f"{j + base}:{row[j]}" for j in np.flatnonzero(row))])
        for label, row in zip(y, X)
    )
    data = read("\n".join(lines))
    assert isinstance(data.rows, Csr) == (density < 0.1)
    np.testing.assert_array_equal(dense(data.rows), X)
    np.testing.assert_array_equal(data.targets, y)
    assert data.index_base == base


def test_labels_match_by_value_and_keep_their_first_spelling(read):
    data = read("# top\n+1 1:1\n1 1:2\n  007#\n1.0 1:3\n7 1:1\n-0\t1:1\n0 1:1\n")
    assert data.spellings == {1: "+1", 7: "007", 0: "-0"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 30:1 12:1", "index 12 follows 30, but indices must increase"),
        ("1 2:1 2:1", "index 2 follows 2"),
        ("cat 1:1", "a finite number before the pairs, but found 'cat'"),
        ("1,2 1:1", "found '1,2'"),
        ("nan 1:1", "found 'nan'.*missing"),
        ("1 1:NaN", "found '1:NaN'.*missing"),
        ("1 1:-inf", "found '1:-inf'.*infinite"),
        ("1 1:1e999", "finite number, but found '1:1e999'"),
        ("1 1:0,5", "decimal point"),
        ("1 1:", "found '1:'"),
        ("1 1: 2:3", "found '1:'"),
        ("1 :1", "found ':1'"),
        ("1 -1:1", "found '-1:1'"),
        ("1 1.5:1", "found '1.5:1'"),
        ("1 1:1e", "found '1:1e'"),
        ("1 1:1.2.3", "found '1:1.2.3'"),
        ("1 1:0x10", "found '1:0x10'"),
        ("1 0.5 0.25", "expected index:value"),
        ("1 1:1\0", r"found '1:1\\x00'"),
        ("1:1 2:1", "no label"),
        ("1 2147483647:1", "past the limit of 2,147,483,646"),
        (f"1 {2**64 + 1}:1", "past the limit"),
    ],
)
@pytest.mark.parametrize("chunk_size", [5, 2**20])
def test_a_bad_line_is_named(read, line, cause, chunk_size, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", chunk_size)
    with pytest.raises(ValueError, match=rf"data\.svm, line 6: .*{cause}"):
        read(f"{CLEAN}\n{line}\n{CLEAN}")


@pytest.mark.parametrize(
    ("text", "cause"), [("", "no rows"), ("#\n\n", "no rows"), ("1\n2\n", "no row has a feature")]
)
def test_files_without_data(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_huge_index_stays_sparse(read):
    rows = read("1 2147483646:1\n2 1:1\n").rows
    assert (rows.shape, rows.indices.tolist()) == ((2, 2147483646), [2147483645, 0])


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(libsvm_text, "CHUNK_CHARACTERS", 16)
    monkeypatch.setattr(libsvm_text, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(ValueError, match="line 5: this line is past the limit of 100"):
        read(CLEAN + "1" * 101)


@pytest.mark.parametrize("count", [1, 2, 999])
def test_the_densest_lines_fit_the_parser_s_buffers(count):
    assert len(parse_lines("1\n" * count, 1)[0]) == count
    assert len(parse_lines("1:1\n" * count, 1)[2]) == count
    with pytest.raises(LineError, match="found no more"):
        parse_lines("1 " * count + "\n", count + 1)


def test_a_precomputed_kernel_follows_its_serial_numbers(read):
    data = read("1 0:3 1:2 2:0 3:5\n-1 0:1 1:4 2:6 3:2\n", precomputed=True)
    block, serials = kernel_block(data)
    assert (block.tolist(), serials.tolist()) == ([[5, 2], [2, 4]], [2, 0])


@pytest.mark.parametrize(
    ("line", "cause"),
    [("1 1:1 2:1", "every index"), ("1 0:2 2:1", "every index"), ("1 0:3 1:1 2:1", "serial")],
)
def test_a_bad_precomputed_row_is_named(read, line, cause):
    with pytest.raises(ValueError, match=f"line 2: .*{cause}"):
        read(f"1 0:1 1:1 2:0\n{line}\n", precomputed=True)
