import runpy
from pathlib import Path


def test_the_table_of_supported_functions_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "supported.py"))
    assert script["PAGE"].read_text() == script["page"](), "run: python docs/supported.py"
