from tests.web.scenes import draft, three_comments

__all__ = ["draft", "three_comments"]
