"""JupyterLab's settings for `make notebooks`: it opens on the index, with the lessons beside it."""

from pathlib import Path

here = Path(__file__).resolve().parent
c = get_config()  # noqa: F821  (Jupyter provides it)

c.ServerApp.root_dir = str(here.parent)
c.LabApp.default_url = "/lab/tree/README.md"
# overrides.json in this folder has Markdown open as a page, and not as source.
c.LabApp.app_settings_dir = str(here)
# These are left out of the file browser's list. The index still links to the solutions.
c.ContentsManager.hide_globs = ["__pycache__", "solutions"]
