"""The built wheel, run outside the checkout, and the GitHub App's manifest."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_the_wheel_localizes_and_migrates(shop, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        assert {"bot/web/templates/base.html", "bot/web/static/pages.js"} <= {*archive.namelist()}
    script = """
import bot.store.schema, bot.forges.github.forge, localizer.cli.main
bot.store.schema.migrate_database("sqlite:///../bot.sqlite")
print(bot.__file__, localizer.__file__, sep="\\n")
localizer.cli.main.main(["locate", "slugify", "--json"])
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=shop, env=environment)
    *modules, result = output.decode().splitlines()
    assert [Path(module).parents[1] for module in modules] == [tmp_path / "site"] * 2
    assert json.loads(result)["files"][0]["path"] == "shop/text.py"


def test_the_app_is_private_and_writes_only_to_issues():
    manifest = yaml.safe_load((ROOT / "app.yml").read_text())
    assert manifest["public"] is False
    assert manifest["hook_attributes"]["url"].endswith("/webhooks/github")
    permissions = manifest["default_permissions"]
    assert [name for name, level in permissions.items() if level != "read"] == ["issues"]
