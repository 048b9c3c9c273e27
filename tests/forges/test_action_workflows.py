"""The workflows that docs/deploying.md tells users to save."""

import re
from pathlib import Path

import yaml

DOCUMENT = Path(__file__).parents[2] / "docs/deploying.md"


def test_the_schedule_has_its_own_workflow_with_the_same_permissions():
    """GitHub disables a scheduled workflow, with all its triggers, after 60 inactive days."""
    blocks = re.findall(r"```yaml\n(# \.github/workflows/.*?)```", DOCUMENT.read_text(), re.DOTALL)
    main, nightly = (yaml.load(block, yaml.BaseLoader) for block in blocks)
    assert main["on"].keys() == {"issues", "issue_comment", "push", "workflow_dispatch"}
    assert nightly["on"].keys() == {"schedule"}
    assert nightly["permissions"] == main["permissions"]
    assert nightly["jobs"]["learn"]["steps"] == main["jobs"]["localize"]["steps"]
