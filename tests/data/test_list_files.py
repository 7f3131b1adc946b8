import random

import pandas as pd
import pytest

from jupyter_varshape.data.sources import read_images
from jupyter_varshape.errors import InputError

BAD = "a bad item"


@pytest.fixture
def read(tmp_path):
    for name in ["a.jpg", "b.jpg", "c.jpg", "#1.jpg", "'90s.jpg", "x, y.jpg"]:
        (tmp_path / name).touch()

    def read(text, **options):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        items = read_images(tmp_path / "list.csv", **options)
        return [(item.key, BAD if item.error else item.label) for item in items]

    return read


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("file;score\na.jpg;0,5\nb.jpg;10,25\nc.jpg;3", [0.5, 10.25, 3]),
        ('file,score\na.jpg,"0,5"\nb.jpg,"-1,250"', [0.5, -1.25]),
        ("file,label,width,height\na.jpg,1,640,480\nb.jpg,0,800,600", [1, 0]),
        ("filename,width,height,class\na.jpg,640,480,cat\nb.jpg,800,600,dog", ["cat", "dog"]),
        ("file width label\na.jpg 640 1\nb.jpg 800 0", [1, 0]),
        ("# file,age,label\na.jpg,40,1\nb.jpg,50,0", [1, 0]),
        ("Label,Image Path\ncat,a.jpg\ndog,b.jpg", ["cat", "dog"]),
        ("Bild;Klasse\na.jpg;Katze\nb.jpg;Hund", ["Katze", "Hund"]),
        ("mask,image\nb.jpg,a.jpg\nc.jpg,b.jpg", ["b.jpg", "c.jpg"]),
        ("file,width,height\na.jpg,640,480", [None]),
        ("file,label,note\na.jpg,,blurry\nb.jpg,cat,ok", [None, "cat"]),
        ("file\tlabel\tnote\na.jpg\t\tblurry\nb.jpg\tcat\tok", [None, "cat"]),
        ('file,label,note\na.jpg,1,"two\nlines"\nfile,label,note\nb.jpg,0,', [1, 0]),
        (",file,label\n0,a.jpg,cat\n1,b.jpg,dog", ["cat", "dog"]),
        ("0,a.jpg,cat\n1,b.jpg,dog", ["cat", "dog"]),
        ("a.jpg,1,,3\nb.jpg,,2,3\nc.jpg,1,2,3", [BAD, BAD, (1, 2, 3)]),
        ("file,score\na.jpg,0,5\nb.jpg,1", [BAD, 1]),
        ("a.jpg,007\nb.jpg,7\nc.jpg,1e3", ["007", "7", "1e3"]),
        ("a.jpg,1.5\nb.jpg,NA\nc.jpg,\u22122", [1.5, None, -2]),
        ("a.jpg,#DIV/0!\nb.jpg,\uff12", [None, 2]),
        ("a.jpg 120 450\nb.jpg 7 8", [(120, 450), (7, 8)]),
        ("a.jpg,US\nb.jpg,NA", ["US", "NA"]),
        ("a.jpg,True\nb.jpg,TRUE\nc.jpg,False", [True, True, False]),
        ("'a.jpg','cat'\n#c.jpg,cow\n# gone.jpg,cow\n'b.jpg','dog'", ["cat", "dog"]),
    ],
)
def test_the_label_that_is_meant(read, text, labels):
    assert read(text) == list(zip(["a.jpg", "b.jpg", "c.jpg"], labels, strict=False))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("#1.jpg,cat\na.jpg,dog", ("#1.jpg", "cat")),
        ("#2.jpg,cat\na.jpg,dog", ("#2.jpg", BAD)),
        ("'90s.jpg,cat\na.jpg,dog", ("'90s.jpg", "cat")),
        ("x, y.jpg\na.jpg", ("x, y.jpg", None)),
        ("b,cat\na.jpg,dog", ("b", BAD)),
        ("gone,dog\na.jpg,dog", ("gone", BAD)),
        ("gone 1\na.jpg 0", ("gone", BAD)),
        ("file,label\ngone,cat\na.jpg,dog", ("gone", BAD)),
        ("file,label\n,cat\na.jpg,dog", (2, BAD)),
    ],
)
def test_a_first_row_never_vanishes(read, text, first):
    rows = read(text)
    assert len(rows) == 2 and rows[0] == first


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,age,weight\na.jpg,40,70", "'age', 'weight'"),
        ("file,class_id,class_name\na.jpg,3,cat", "'class_id', 'class_name'"),
        ("a.jpg,640,480,cat", "no header"),
        ("0,a.jpg\n1,b.jpg", "counts the rows"),
        ("a.jpg\t0,5\nb.jpg\t10,25", "Line 1 .* '0,5'"),
        ("file;price\na.jpg;1,250\nb.jpg;900", "Line 2 .* '1,250'"),
        ("file;labels\na.jpg;1,2\nb.jpg;3", "'1,2'"),
        ("a.jpg;1.200\nb.jpg;7", "'1.200'"),
        ("a.jpg,12%\nb.jpg,7%", "'12%'"),
        ('file,label\na.jpg,"cat\nb.jpg,dog\nc.jpg,cow', "Line 2 .* quote"),
    ],
)
def test_a_doubt_is_refused_by_name(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_columns_can_be_named_or_left_unread(read):
    text = "file,age,weight\na.jpg,40,70.5"
    labels = [read(text, columns=columns)[0][1] for columns in ("weight", "age, weight", False)]
    assert labels == [70.5, (40, 70.5), None]
    with pytest.raises(InputError, match="Choose from: file, age, weight"):
        read(text, columns="height")


def test_a_data_frame_is_read_as_its_list_file(read, tmp_path):
    frame = pd.DataFrame({"width": [9, 8], "file": ["b.jpg", "a.jpg"], "label": [1, 0]}, index=[7, 3])
    for source in (frame, frame.set_index("file")):
        items = read_images(source, root=tmp_path)
        assert [(item.data.name, item.label) for item in items] == [("b.jpg", 1), ("a.jpg", 0)]


@pytest.mark.parametrize("rounds", [500, pytest.param(50_000, marks=pytest.mark.slow)])
def test_any_text_gives_an_input_error_or_every_file_that_starts_a_line(read, rounds):
    pieces = [*"a.jpg b.jpg #1.jpg file label cat 0 1 007 .5 e9 NA ~ .. / \\ ram:".split(), "9" * 5000]
    pieces += [*",,;;\t\t \"'#|\n\n\n\r\0%-\u0663\u00b2\ufeff"]
    choose, accepted = random.Random(0), 0
    for _ in range(rounds):
        lines = ["".join(choose.choices(pieces, k=choose.randrange(6))) for _ in range(choose.randrange(4))]
        lines.insert(choose.randrange(4), "c.jpg" + choose.choice(["", ",1", ";cat", " 0.5", "\t1\t2"]))
        try:
            rows = read("\n".join(lines))
        except InputError:
            continue
        accepted += 1
        assert any(label == BAD or "c.jpg" in str(key) for key, label in rows), lines
    assert accepted > rounds / 2
