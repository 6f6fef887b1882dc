import numpy as np
import pytest

from trimtab import tables
from trimtab.errors import InputError
from trimtab.tables import Table, key

CLEAN = "time,size,late\n0.5,1200.25,False\n-1.5,3,True\n"
VALUES = [[0.5, 1200.25, 0], [-1.5, 3, 1]]
NAMES = ["time", "size", "late"]


def read(tmp_path, text, names=NAMES, **options):
    path = tmp_path / "log.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return Table(path, names).read(names, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", ").rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("-", "\u2212").upper(),
        "# " + CLEAN + "# closed, at noon\n",
        'Time, size and "more\nsize,2\nlate,1\n\n' + CLEAN,
        "sep=;\nLog of 1,5 days;;\n" + CLEAN.replace(",", ";"),
        "Late ,SIZE,Time\nno,1200.25,5e-1\nYES,3.0,-1.5\n",
        '"time","size","late"\n"0,5","1200,25","0"\n"-1,5","3","1"\n',
        'time,size,late\n0.5,"1,200.25",0\n-1.5,3,1\n',
        "time;size;late\n0,5;1.200,25;0\n-1,5;3;1\n",
        "time;size;late\n0,5;1\u00a0200,25;0\n-1,5;3;1\n",
        'note,time,size,late\n"a;b,\nc",0.5,1200.25,0\n,-1.5,3,1\n',
        "time,size,late,note\n0.5,1200.25,0,caf\u00e9\n-1.5,3,1,\n".encode("cp1252"),
        "time,size,late\n0.5,1200.25,0\ntime,size,late\n-1.5,3,1\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text).numbers, VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time,size,late\n", "no rows below its header"),
        (CLEAN.replace("size", "sise"), "no column 'size'.*Did you mean sise"),
        ("time,size,late,size\n1,2,3,4\n", "columns 2 and 4 are both named 'size'"),
        ("Title\n\n" + CLEAN + "\n1,n/a,0\n", "row 7, column 'size': 'n/a' is not a number"),
        (CLEAN + "1,,0\n", "row 4, column 'size': the cell is empty"),
        (CLEAN + "1,NaN,0\n", "row 4, column 'size': 'NaN' is not a finite"),
        (CLEAN + "1,1e999,0\n", "row 4, column 'size': '1e999' is not a finite"),
        (CLEAN + "1,5,2,0\n", "row 4: it has 4 cells, but the header has 3"),
        (CLEAN + "1,5", "row 4: it has 2 cells"),
        (CLEAN + '1,"5,0\n2,3,1\n', "row 4: a quotation mark"),
        (CLEAN + '1,"1,200",0\n', "row 4, column 'size': '1,200' does not have the decimal mark"),
        ("time;size;late\n1;1.200;0\n0,5;3;1\n", "row 2, column 'size': '1.200' does not have"),
        ("time\tsize\tlate\n1\t1,200\t0\n2\t850\t1\n", "row 2.*may mean 1.200 or 1200"),
        ("time;size;late\n1;1.200;0\n2;850;1\n", "row 2.*may mean 1.200 or 1200"),
        (CLEAN.encode("utf-16"), "Save it as 'CSV UTF-8'"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_one_column_with_decimal_commas(tmp_path):
    assert read(tmp_path, "time\n0,5\n1,25\n", ["time"]).numbers.tolist() == [[0.5], [1.25]]


def test_long_files_keep_every_digit_and_row_number(tmp_path):
    values = np.random.default_rng(0).normal(size=15_000).tolist()
    text = "time;size;late;who\n" + "".join(f"{v};;1; n{v > 0}\n\n" for v in values)
    cells = read(tmp_path, text.replace(".", ","), texts=["who"], may_be_empty=["size"])
    assert cells.numbers[:, 0].tolist() == values
    assert np.isnan(cells.numbers[:, 1]).all()
    assert cells.texts[:, 0].tolist() == [f"n{v > 0}" for v in values]
    assert cells.rows.tolist() == list(range(2, 30_002, 2))


def test_names_differ_only_by_their_letters_and_numbers():
    assert {key(name) for name in ("obs_0", "Obs 0", "OBS[0]", "obs.0", "# obs0")} == {"obs0"}
    assert key("obs[1, 2]") == key("obs_1_2") != key("obs_12")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit for a CSV file"):
        read(tmp_path, CLEAN)
