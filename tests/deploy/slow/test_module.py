"""The module as written, and as `tofu test` sees it with mocked providers."""

from tests.deploy.slow.tofu import Tofu


def test_the_module_is_formatted_and_valid_and_passes_its_own_tests(tmp_path):
    tofu = Tofu(tmp_path)
    tofu("fmt", "-check", "-recursive", "-diff")
    tofu("validate")
    assert "Success! 7 passed, 0 failed" in tofu("test")
