import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm
from widemargin.cli import main
from widemargin.formats.tables import text as tables_text
from widemargin.formats.tables.reading import TableOptions, is_table, read_batches, read_table
from widemargin.preparation import Encoding

CLEAN = "mass,town,age,kind\n1200.5,Köln,3,a\n2.25,Bonn,,b\n30,Köln,5,a\n4,Bonn,7,b\n"
FEATURES = [[1200.5, 0, 1, 3], [2.25, 1, 0, 5], [30, 0, 1, 5], [4, 1, 0, 7]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
BODY = CLEAN.split("\n", 1)[1]
SPACED = CLEAN.replace(",,", ",NA,").replace(",", " ")
FROM_R = """\
"mass" "town" "age" "kind"
"1" 1200.5 "Köln, \\"Dom\\"" 3 "a"
"2" 2.25 "Bonn, Ost" NA "b"
"3" 30 "Köln, \\"Dom\\"" 5 "a"
"7" 4 "Bonn, Ost" 7 "b"
"""
LINED_UP = """\
1200.5   3   a\t"Köln am Rhein"
  2.25   NA  b\t"Bonn"
  30     5   a\t"Köln am Rhein"
   4     7   b\t"Bonn"  \n"""


@pytest.fixture
def save(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(tables_text, "BATCH_CELLS", 12)


def prepared(path, **options):
    table, target = read_table(path, TableOptions(**options), target=-1)
    table = table[target.present]
    return Encoding.fit(table).transform(table), target.labels()[0]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def numbered(text, name, start):
    header, *lines = text.splitlines(keepends=True)
    return name + header + "".join(f"{row},{line}" for row, line in enumerate(lines, start))


FORMS = {
    "clean": (CLEAN, {}),
    "crlf": (CLEAN.replace("\n", "\r\n"), {}),
    "cr": (CLEAN.replace("\n", "\r"), {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), {}),
    "no final newline": (CLEAN.strip(), {}),
    "byte-order mark": ('\ufeff"mass"' + CLEAN[4:], {}),
    "blank lines": ("\n" + CLEAN.replace("a\n", "a\n\n  \n,,,\n") + "\x1a", {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "bars": (CLEAN.replace(",", " | "), {}),
    "spaces": (CLEAN.replace(",,", ",NA,").replace(",", "   "), {}),
    "other separator": (CLEAN.replace(",", "~"), {"separator": "~"}),
    "quoted": (each_line(lambda line: '"' + line.replace(",", '", "') + '"'), {}),
    "trailing separator": (each_line(lambda line: line + ","), {}),
    "trailing separator in the header": (CLEAN.replace("kind", "kind,"), {}),
    "index": (each_line(lambda line: f"{'' if 'mass' in line else CLEAN.index(line)},{line}"), {}),
    "unlabelled row": (CLEAN + "9,Ulm,9,NA\n", {}),
    "gzip": (gzip.compress(CLEAN.encode()), {}),
    "windows": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "unicode text": (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
    "title": ('A "title\n\n' + CLEAN, {"skip_rows": 2}),
    "no header": (CLEAN.split("\n", 1)[1], {"header": False}),
    "years for names": (CLEAN.replace("mass", "2020").replace("age", "2021"), {"header": True}),
    "decimal comma": (GERMAN, {"decimal": ","}),
    "comma in a name": (GERMAN.replace("mass", "mass, g"), {"decimal": ","}),
    "thousands points": (GERMAN.replace("1200", "1.200"), {"decimal": ","}),
    "thousands spaces": (GERMAN.replace("1200", "1\u00a0200"), {"decimal": ","}),
    "thousands commas": (CLEAN.replace("1200.5", '"1,200.5"'), {"decimal": "."}),
    "unstated title": ("Report\n\n" + CLEAN, {}),
    "padded title": ("Report,,,\n,,,\n" + CLEAN, {}),
    "title with a comma": ("Report, 2024\n" + CLEAN, {}),
    "title with two commas": ("Birds, towns, 2024\n" + CLEAN, {}),
    "title with a comma over semicolons": ("Report, 2024\n" + GERMAN, {}),
    "title over blanks": ("Birds of the Rhine in 2024\n" + SPACED, {}),
    "title and no header": ("Report,,,\n" + BODY, {"header": False}),
    "group names": ("Body,,Life,\n" + CLEAN, {}),
    "comments": ("# Exported: 2024-01-31\n# By: a, b, c, d\n" + CLEAN + "# End\n", {}),
    "many comments": ("# A line\n" * 99 + CLEAN, {}),
    "comment over blanks": ("# Exported on Monday\n" + SPACED, {}),
    "comments and no header": ("# mass,town,age,kind\n" + BODY, {"header": False}),
    "header in a comment": ("# Exported: today\n# " + CLEAN, {}),
    "header in a comment over blanks": ("# " + SPACED, {}),
    "code fence": ("```csv\n" + CLEAN + "```\n", {}),
    "sep line": ("\ufeffsep=;\r\n" + GERMAN, {}),
    "sep line with a rare mark": ("sep=~\n" + CLEAN.replace(",", "~"), {}),
    "unstated decimal comma": (GERMAN, {}),
    "unstated decimal comma with tabs": (GERMAN.replace(";", "\t"), {}),
    "unstated decimal comma with blanks": (SPACED.replace(".", ","), {}),
    "unstated thousands points": (GERMAN.replace("1200", "1.200"), {}),
    "unstated thousands commas": (CLEAN.replace("1200.5", '"1,200.5"'), {}),
    "write.table": (FROM_R, {}),
    "write.table under a comment": ("# From R\n" + FROM_R, {}),
    "write.table with decimal commas": (FROM_R.replace(".", ","), {}),
    "write.table without quotes": (numbered(CLEAN, "", 1).replace(",", "\t"), {}),
    "write.table with commas": (numbered(CLEAN, "", 1), {}),
    "index saved twice": (numbered(numbered(CLEAN, "Unnamed: 0.1,", 0), ",", 0), {}),
    "blanks of both kinds": (SPACED.replace(" K", " \t K").replace("b\n", "b\t\n"), {}),
    "single quotes": (each_line(lambda line: "'" + line.replace(",", "','") + "'"), {}),
    "commas in single quotes": (CLEAN.replace("Bonn", "'Bonn, Ost'"), {}),
    "totals": (CLEAN + "1236.75,Total,15,b\n,,,\n", {"footer": True}),
    "footnote": (CLEAN + "Source: a survey\n", {"footer": True}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, form):
    content, options = FORMS[form]
    features, labels = prepared(save(content), **options)
    assert_array_equal(features, FEATURES)
    assert_array_equal(labels, list("abab"))


FAULTS = {
    "empty": ("", {}, " is empty"),
    "empty quotes": ("'',''", {}, " is empty"),
    "header only": ("a,b\n", {}, " has column names, but no rows"),
    "too few names": (CLEAN.replace(",age,kind", ""), {}, "line 1: 'mass'.*only 2 of 4 columns"),
    "last name missing": (CLEAN.replace(",kind", ""), {}, "line 2: 4 cells, but line 1 has 3"),
    "commas for both jobs": ("a,b\n39,5,x\n12,1,y\n40,2,x\n", {}, "line 2: 3 cells"),
    "title and no header": ("Report\n" + BODY, {}, "line 2: '1200.5' looks like data"),
    "title over text without a header": (
        "Report\nAnn,x\nBob,y\nCy,x\n",
        {},
        "line 2: 'x' looks like data",
    ),
    "title as wide as the words of a row": (
        "My towns\nNew York,x\nSan Jose,y\nNew York,y\nSan Jose,x\n",
        {},
        "line 2: 'New York' looks like data",
    ),
    "title and a semicolon in every row": (
        "Date,today\n1.5,a;b,x\n2.5,c;d,y\n3.5,c;d,z\n",
        {},
        "line 2: '1.5' looks like data",
    ),
    "last name missing over whole numbers": (
        "pay;age\n5200;31;x\n4100;45;y\n6900;31;x\n",
        {},
        "line 2: 3 cells, but line 1 has 2",
    ),
    "short line under a title": ("Report\n" + CLEAN + "1,Ulm\n", {}, "line 7: 2 cells"),
    "arff": ("% Birds\n" * 70 + "\n@RELATION birds\n@data\n" + BODY, {}, " is in Weka's ARFF"),
    "no header": (CLEAN.split("\n", 1)[1], {}, "line 1: '1200.5' looks like data.*--no-header"),
    "text without a header": ("p,x,s\ne,x,y\np,b,s\n", {}, "line 1: 'p' looks like data"),
    "units": (CLEAN.replace("\n", "\ng,,years,-\n", 1), {}, "line 2, column 'mass': 'g'.*units"),
    "no units": (CLEAN.replace("\n", "\n-,,-,\n", 1), {}, "line 2: these dashes"),
    "stray word": (CLEAN.replace("30", "thirty"), {}, "line 4, column 'mass': 'thirty' is not"),
    "after a long cell": (
        CLEAN.replace("Bonn", '"Bad\nEms"').replace("30", "x"),
        {},
        "line 5, column 'mass'",
    ),
    "repeated header": (CLEAN + CLEAN, {}, "line 6, column 'mass': 'mass' is not a number"),
    "doubtful comma": ("a;b\n950;x\n3,750;y\n", {}, "line 3, column 'a': '3,750'.*--decimal ,"),
    "both marks": ("a;b;c\n0.5;1,5;x\n", {}, "line 2, column 'b': '1,5'.*--decimal ,"),
    "thousands points": ("a;b\n950;x\n3.750;y\n", {}, "line 3: the point in '3.750'.*--decimal"),
    "wrong mark": (CLEAN, {"decimal": ","}, "line 2, column 'mass': '1200.5' does not fit"),
    "infinity": (CLEAN.replace("30", "inf"), {}, "line 4, column 'mass': .*infinite"),
    "short line": (CLEAN + "1,Ulm\n", {}, "line 6: 2 cells, but line 1 has 4"),
    "long line": (CLEAN + "1,5,Ulm,3,a\n", {}, "line 6: 5 cells, but line 1 has 4"),
    "open quote": (CLEAN.replace(",b", ',"b', 1), {}, "line 3: a quoted cell is not closed"),
    "totals": (CLEAN + "1236.75,Total,15,\n", {}, "line 6: .*totals"),
    "totals in German": (CLEAN + "1,Ulm,1,a\n1237.75,Summe,16,a\n", {}, "line 7: .*totals"),
    "averages": (CLEAN + "309.2,,5,Average\n", {}, "line 6: .*totals"),
    "footnote": (CLEAN + ",,,\nSource: a survey,,,\n", {}, "line 7: .*a note"),
    "repeated name": (CLEAN.replace("age", "mass"), {}, " has 2 columns named 'mass'"),
    "no targets": ("a,b\n1,\n2,NA\n", {}, "column 'b': no row has a target"),
    "windows": (CLEAN.encode("cp1252"), {}, "line 2: this is not utf-8.*--encoding"),
    "late bad byte": (b"a,b\n" + b"1,x\n" * 5_000 + b"1,\xe9\n", {}, "line 5002: this is not"),
    "utf-16": (CLEAN.encode("utf-16"), {}, "line 1: this is not utf-8"),
    "utf-16 unmarked": ("a,b\n1,2\n".encode("utf-16-le"), {}, "line 1: this is not utf-8"),
    "not utf-16": (CLEAN, {"encoding": "utf-16"}, "line 1: this is not utf-16"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], {}, " is a damaged gzip file"),
    "cut parquet": (b"PAR1\x15\x04 and no more", {}, " cannot be read as Parquet"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_misunderstood_file_is_refused_in_one_line(save, fault):
    content, options, message = FAULTS[fault]
    with pytest.raises(ValueError, match=rf"t\.csv(, )?{message}") as caught:
        prepared(save(content), **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [{"separator": ";;"}, {"separator": '"'}, {"decimal": ";"}, {"skip_rows": -1}]
    + [{"encoding": "latin-99"}, {"encoding": "hex"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="--" + next(iter(options)).replace("_", "-")):
        TableOptions(**options)


def test_a_name_is_only_ever_a_local_file(save):
    save("x,y\n1,a\n", "t1.csv")
    assert len(read_table(save(CLEAN, "t[1].csv"))[0]) == 4
    with pytest.raises(OSError):
        read_table(save(CLEAN).with_name("t*.csv"))


def test_names_of_tables(save):
    assert all(map(is_table, ["a.CSV", "a.tsv.gz", "a.parquet", "a.xlsx"]))
    assert not any(map(is_table, ["a9a", "a.svm.gz", "csv"]))
    with pytest.raises(ValueError, match="a spreadsheet or an archive"):
        read_table(save(b"PK\x03\x04", "t.xlsx"))


def test_separators_within_quoted_cells_do_not_mislead(save):
    cell = "a;\nb;\nc;\nd;\n"
    table, _ = read_table(save(f'code,y\n"{cell}",1\n"{cell}",2\n'))
    assert list(table.columns["code"]) == [cell, cell]


@pytest.mark.parametrize("header", ["", "mass age kind town\n"])
def test_columns_that_are_lined_up_split_at_any_blanks(save, header):
    table, _ = read_table(save(header + LINED_UP), TableOptions(header=bool(header)))
    mass, age, kind, town = table.columns.values()
    assert_array_equal(mass, [1200.5, 2.25, 30, 4])
    assert_array_equal(age, [3, np.nan, 5, 7])
    assert (list(kind), list(town)) == (list("abab"), ["Köln am Rhein", "Bonn"] * 2)


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("home town\tbody mass\nNew York\t1 200\nSan Jose\t2 400\n", ["New York", "1 200"]),
        ("town\tkind\nNew  York\t1\nSan  Jose\t2\n", ["New  York", 1]),
        ("# ticket,size\n# 7,1\n# 9,2\n", ["# 7", 1]),
        ("town\nNew York\nSan Jose\n", ["New York"]),
        ("#,name\n7,a\n9,b\n", [7, "a"]),
        ("#id,colour,kind\np1,red,x\np2,red,x\n", ["p1", "red", "x"]),
        ("size,name\n5',o'clock\n'tis,'90s\n", ["5'", "o'clock"]),
    ],
)
def test_what_only_resembles_another_form_is_read_as_it_stands(save, content, first_row):
    table, _ = read_table(save(content))
    assert [cells[0] for cells in table.columns.values()] == first_row
    assert len(table) == 2


def test_rows_that_all_begin_with_a_hash_are_no_comments(save):
    table, _ = read_table(save("# 1,5,x\n# 2,6,y\n# 3,7,x\n"), TableOptions(header=False))
    assert list(table.columns["1"]) == [5, 6, 7]


def test_a_decimal_mark_may_first_show_in_a_later_batch(save, small_batches):
    table, _ = read_table(save("a;b\n" + "1;2\n" * 20 + "3,750;0,5\n" + "1.500;2\n" * 20))
    assert table.columns["a"].tolist() == [1] * 20 + [3.75] + [1500] * 20


def test_columns_are_chosen_by_name(save):
    path = save(CLEAN)
    table, target = read_table(path, target="Town", ignore=["mass"], categorical=["AGE"])
    assert target.name == "town"
    assert Encoding.fit(table).feature_names == ("age=3", "age=5", "age=7", "kind=a", "kind=b")
    for choice in ({"target": "size"}, {"ignore": ["size"]}, {"categorical": ["size"]}):
        with pytest.raises(ValueError, match="no column 'size'. It has 'mass', 'town'"):
            read_table(path, **choice)


def test_an_unlabelled_row_of_gaps_keeps_its_place(save):
    ((table, target),) = read_batches(save("a,b\n1,2\n,\n3,4\n"), target="kind")
    assert target is None
    assert_array_equal(table.positions, [2, 3, 4])


def target_of(save, *labels):
    return read_table(save("x,y\n" + "".join(f"0,{label}\n" for label in labels)), target="y")[1]


def test_numeric_labels_match_by_value_and_keep_their_first_spelling(save):
    target = target_of(save, "007", "+1", "1", "?", "1.0", "7", "-1")
    labels, spellings = target.labels()
    assert_array_equal(labels, np.array([7, 1, 1, 1, 7, -1], np.int64), strict=True)
    assert spellings == ["-1", "+1", "007"]
    assert_array_equal(target.indices(np.array([1.0, 7.0])), [1, 0, 0, 0, 1, -1])
    assert_array_equal(target.indices(np.array(["007", "other"])), [0, -1, -1, -1, 0, -1])


def test_text_labels_stay_as_they_are(save):
    target = target_of(save, "=SUM(A1)", "*/", "None", "-", "NA", "+1", "1")
    assert list(target.labels()[0]) == ["=SUM(A1)", "*/", "None", "-", "+1", "+1"]
    assert target.notes() == []
    assert "'five' is not a number" in target_of(save, 4, "five", 6).notes()[0]
    assert "'Cat.' and 'cat'" in target_of(save, "cat", "Cat.").notes()[0]
    assert_array_equal(target_of(save, "TRUE", "false").indices(np.array([False, True])), [1, 0])
    assert len(set(target_of(save, 2**60, 2**60 + 1).labels()[0])) == 2


def test_regression_targets(save):
    assert_array_equal(target_of(save, "1.5", "", "2e1").numbers(), [1.5, 20])
    with pytest.raises(ValueError, match="line 4, column 'y': 'high' is not a number"):
        target_of(save, "1.5", "", "high").numbers()


def random_file(seed):
    rng = np.random.default_rng(seed)
    pools = {
        "number": ["1", "2.5", "-3e2", "0.1234567890123456789", "", "NA", "n/a", "?", " 4"],
        "code": [
            "007",
            "7.0",
            "1e3",
            "TRUE",
            "x",
            "y",
            "z",
            "u",
            "v",
            "None",
            "none",
            '"a,b"',
            " x",
        ],
        "flag": ["True", "FALSE", "true", ""],
        "day": ["2024-01-31", "2023-12-01 10:30:00", "NULL"],
        "group": ["18_24", "25_34", "NAN", "other"],
        "y": ["+1", "1.0", "-1"],
    }
    rows = zip(*(rng.choice(pool, 60) for pool in pools.values()))
    return ",".join(pools), [",".join(row) for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_pandas_and_batches_agree_with_the_whole_file(save, small_batches, seed):
    header, lines = random_file(seed)
    path = save("\n".join([header, *lines]))
    table, _ = read_table(path, target="y")
    encoding = Encoding.fit(table)
    expected = encoding.transform(table)
    assert Encoding.fit(pd.read_csv(path).drop(columns="y")).feature_names == encoding.feature_names
    batches = [encoding.transform(batch) for batch, _ in read_batches(path, target="y")]
    assert len(batches) == 30
    assert_array_equal(np.vstack(batches), expected)
    # From one row alone, pandas gives each column the narrowest type of its cell.
    for line, features in zip(lines, expected):
        frame = pd.read_csv(save(f"{header}\n{line}"))
        assert_allclose(encoding.transform(frame), [features], rtol=1e-14)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_parquet_reads_as_csv_does(save, small_batches, compress):
    frame = pd.read_csv(save(CLEAN)).convert_dtypes().astype({"town": "category"})
    frame.index = [7, 3, 9, 1]
    path = save(compress(frame.to_parquet()), "t.parquet")
    features, labels = prepared(path)
    assert_array_equal(features, FEATURES)
    assert_array_equal(labels, list("abab"))
    frame["mass"] = ["1", "2", "3", "x"]
    with pytest.raises(ValueError, match="t.parquet, row 4, column 'mass'"):
        prepared(save(compress(frame.to_parquet()), "t.parquet"))


def test_a_saved_model_gives_pandas_the_labels_of_the_command(save, capsys):
    header, lines = random_file(0)
    data = save("\n".join([header, *lines, ",,,,,"]))
    queries = save("\n".join([header, *random_file(1)[1], "1,new,,,new,1"]), "queries.csv")
    model = data.with_suffix(".wm")
    assert not main(["train", str(data), "--target", "y", "-C", "100", "-q", "-o", str(model)])
    assert not main(["predict", str(model), str(queries), "-q"])
    printed = capsys.readouterr().out.split()[1:]
    assert len(set(printed)) == 2
    frame = pd.read_csv(queries)
    assert_array_equal(wm.load(model).predict(frame), np.array(printed, float))
    training = pd.read_csv(data)
    direct = wm.train(training.drop(columns="y"), training["y"], C=100, prepare=True)
    assert_allclose(
        direct.decision_function(frame), wm.load(model).decision_function(frame), atol=1e-2
    )


def test_batches_are_read_only_as_they_are_needed(save, small_batches):
    batches = read_batches(save(CLEAN + "1,Ulm,1,a\n" * 100 + "cut"))
    assert len(next(batches)[0]) == 3
    with pytest.raises(ValueError, match="line 106"):
        list(batches)


def test_text_tables_need_only_numpy(save):
    script = (
        "import sys; from widemargin.formats.tables import read_table;"
        "from widemargin.preparation import Encoding; Encoding.fit(read_table(sys.argv[1])[0]);"
        "assert not {'pandas', 'polars', 'pyarrow', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, save(CLEAN)], check=True)
