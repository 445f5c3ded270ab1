import pickle

import pytest

from dsparse import FormatError
from dsparse.io.paths import find, find_files, find_one, redact


def test_globs_are_in_natural_order_and_lists_in_their_own(tmp_path):
    for name in ("p10", "p2", "p1", "q[1]"):
        (tmp_path / name).write_text(name)
    files = find([tmp_path / "q[1]", f"{tmp_path}/p*"])
    assert [file.name for file in files] == ["q[1]", "p1", "p2", "p10"]
    assert [file.name for file in find_one(tmp_path).children()] == ["p1", "p2", "p10", "q[1]"]


def test_a_glob_within_a_folder_that_looks_like_one(tmp_path, monkeypatch):
    for folder in ("run[1]", "run1"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{folder}.mtx").touch()
        (tmp_path / folder / "._hidden.mtx").touch()
    monkeypatch.chdir(tmp_path / "run[1]")
    assert find_one("*.mtx").name == "run[1].mtx"
    assert find_one("../run[12]/*").name == "run1.mtx"


def test_a_file_outlives_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("text")
    monkeypatch.chdir(tmp_path)
    file = find_one("a")
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(file))
    assert (copy.read(1, 99), copy.token) == (b"ext", find_one(tmp_path / "a").token)


def test_errors_name_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="none"):
        find(tmp_path / "none*")
    with pytest.raises(IsADirectoryError):
        find_files(tmp_path)
    with pytest.raises(ValueError, match="expected one path"):
        find_one([tmp_path, tmp_path])
    with pytest.raises(ValueError, match="empty"):
        find("")
    with pytest.raises(TypeError, match="path"):
        find(3)


def test_a_new_version_is_noticed_on_an_object_store(s3):
    s3.fs.pipe_file(f"{s3.url}/a", b"old")
    file = find_one(f"{s3.url}/*", s3.options)
    file.check_unchanged()
    s3.fs.pipe_file(f"{s3.url}/a", b"new")
    assert find_one(f"{s3.url}/a", s3.options).token != file.token
    with pytest.raises(FormatError, match=f"{s3.url}/a has changed"):
        file.check_unchanged()
    assert "dummy" not in repr(file)


def test_credentials_are_left_out():
    assert redact("https://me:secret@example.org/a.mtx?sig=secret") == "https://example.org/a.mtx"
    assert redact("/data/me@home/a?") == "/data/me@home/a?"
