import runpy

from tests.helpers.paths import REPOSITORY_ROOT


def test_generated_files_match_the_parameter_declarations():
    generator = runpy.run_path(REPOSITORY_ROOT / "tools/generate_parameter_files.py")
    for path, expected in generator["render_files"]().items():
        assert path.read_text(encoding="utf-8") == expected, "run `make parameters`"
