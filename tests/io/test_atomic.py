import os
import pickle

import fsspec
import pytest

from dsparse.io.atomic import Draft


@pytest.fixture(params=["disk", "s3", "memory"])
def place(request, tmp_path):
    """A folder's URL, its options and its file system."""
    if request.param == "s3":
        return request.getfixturevalue("s3")
    if request.param == "memory":  # as on SFTP, a file shows as soon as it is opened
        return f"memory://{tmp_path}", None, fsspec.filesystem("memory")
    return str(tmp_path), None, fsspec.filesystem("file")


def listing(url, fs):
    fs.invalidate_cache()
    root = fs._strip_protocol(url)
    return {name[len(root) + 1 :]: fs.cat_file(name) for name in fs.find(root)}


def is_part(name):
    return name.startswith("part")


def write_folder(path, data, overwrite=False, options=None):
    with Draft.of_folder(path, overwrite, options, belongs=is_part) as draft:
        for name in ("part0", "parts/1"):
            draft.write_part(name, data)
        draft.commit_folder(last="part0")


def test_a_file_appears_only_at_the_commit(place):
    url, options, fs = place
    with Draft.of_file(f"{url}/out[1].txt", False, options) as draft:
        for _ in range(2):
            pickle.loads(pickle.dumps(draft)).write_part("0", b"ab")
        with draft.open_part("1") as file:
            file.write(b"cd")
        assert "out[1].txt" not in listing(url, fs)
        draft.commit_parts(["0", "1"])
    assert listing(url, fs) == {"out[1].txt": b"abcd"}


def test_a_failed_overwrite_leaves_the_old_file(place):
    url, options, fs = place
    fs.pipe_file(f"{url}/out", b"old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        Draft.of_file(f"{url}/out", False, options)
    draft = Draft.of_file(f"{url}/out", True, options)
    with pytest.raises(ZeroDivisionError), draft, draft.open_final() as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert listing(url, fs) == {"out": b"old"}
    with draft:
        draft.write_part("all", b"new")
        draft.commit_part("all")
    assert listing(url, fs) == {"out": b"new"}


def test_a_file_that_appears_meanwhile_is_kept(place):
    url, options, fs = place
    with Draft.of_file(f"{url}/out", False, options) as draft:
        draft.write_part("0", b"ours")
        fs.pipe_file(f"{url}/out", b"theirs")
        with pytest.raises(FileExistsError):
            draft.commit_parts(["0"])
    assert listing(url, fs) == {"out": b"theirs"}


def test_a_folder_is_replaced_on_a_disk_only(place):
    url, options, fs = place
    write_folder(f"{url}/out", b"old", options=options)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_folder(f"{url}/out", b"new", options=options)
    if on_a_store := "://" in url:
        with pytest.raises(FileExistsError, match="object store"):
            write_folder(f"{url}/out", b"new", True, options)
    else:
        write_folder(f"{url}/out", b"new", True)
    assert listing(url, fs) == dict.fromkeys(
        ["out/part0", "out/parts/1"], b"old" if on_a_store else b"new"
    )


def test_only_what_was_plainly_meant_is_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(FileExistsError, match=r"thesis\.tex"):
        write_folder(tmp_path, b"new", True)
    with pytest.raises(FileExistsError, match="not a folder"):
        write_folder(tmp_path / "thesis.tex", b"new", True)
    with pytest.raises(FileExistsError, match="not a regular file"):
        Draft.of_file(tmp_path, True)
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with Draft.of_file(tmp_path / "link", True) as draft, draft.open_final() as file:
        file.write(b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["out", "x" * 250])
def test_the_next_write_clears_up_after_a_killed_one(tmp_path, name):
    for target in (name, f"{name}2"):
        killed = Draft.of_file(tmp_path / target, False).__enter__()
        killed.write_part("0", b"half")
    write_folder(tmp_path / name, b"new")
    assert set(os.listdir(tmp_path)) == {name, os.path.basename(killed.staging)}
