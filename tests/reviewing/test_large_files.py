"""What a large file costs. `benchmarks/run diff` measures the memory of each process."""

from reviews.pulls.models import DiffFile, diff_file
from tests.support.pipeline import BUGGY, drafted, fresh, sign, work

AWKWARD = "tab\there\\N back\\slash\r\n\\.\nŁódź 🎉\n"


def test_a_patch_is_stored_exactly_and_comes_back_whole_from_its_pieces(repository, git_repo, monkeypatch):
    review = drafted(repository, git_repo.open_pull({"data.csv": AWKWARD * 20}))
    stored = review.files.get()
    assert "".join(f"{line.text}\n" for line in stored.parsed().lines()) == AWKWARD * 20

    for size in (100, len(stored.patch)):
        monkeypatch.setattr(diff_file, "PIECE_CHARS", size)
        (row,) = diff_file._with_first_piece(review.files.all())
        assert len(row["piece"]) == size
        assert diff_file._with_whole_patch(row).patch == stored.patch


def test_posting_reads_only_the_files_that_it_comments_on(repository, git_repo, lead, monkeypatch):
    review = drafted(repository, git_repo.open_pull({"run.py": BUGGY, "data.csv": "1,2\n" * 100}))
    sign(lead, review.approval)
    loaded, initialise = [], DiffFile.__init__

    def noting(file, *args, **kwargs):
        initialise(file, *args, **kwargs)
        loaded.append(file.path)

    monkeypatch.setattr(DiffFile, "__init__", noting)
    work()
    assert (fresh(review).status, set(loaded)) == ("posted", {"run.py"})
