"""Which of ast-grep's languages a file is written in."""

import posixpath
from functools import lru_cache

# Only names that ast-grep knows belong here: given any other, it raises a BaseException.
EXTENSIONS: dict[str, tuple[str, ...]] = {
    "bash": (".sh", ".bash"),
    "c": (".c",),
    "cpp": (".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx"),  # Its grammar also reads C's headers.
    "csharp": (".cs",),
    "go": (".go",),
    "hcl": (".tf", ".hcl"),
    "java": (".java",),
    "javascript": (".js", ".jsx", ".mjs", ".cjs"),
    "kotlin": (".kt", ".kts"),
    "php": (".php",),
    "python": (".py", ".pyi"),
    "ruby": (".rb", ".rake"),
    "rust": (".rs",),
    "scala": (".scala",),
    "swift": (".swift",),
    "tsx": (".tsx",),
    "typescript": (".ts", ".mts", ".cts"),
    "yaml": (".yml", ".yaml"),
}
_LANGUAGES = {extension: language for language, extensions in EXTENSIONS.items() for extension in extensions}


@lru_cache(maxsize=1024)  # It is asked at each step of following a name.
def language_of(path: str) -> str | None:
    """The name to give `ast_grep_py.SgRoot` for this file, or None if no parser reads it."""
    return _LANGUAGES.get(posixpath.splitext(path)[1].lower())
