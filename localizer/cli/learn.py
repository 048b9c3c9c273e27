"""`localizer learn`."""

import json
from argparse import Namespace

from localizer.api import Localizer
from localizer.core.stderr_progress import StderrProgress

_JSON_FIELDS = ("promoted", "reason", "trained_on", "tested_on")


def run_learn(arguments: Namespace) -> int:
    with StderrProgress() as progress:
        lesson = Localizer(arguments.repo, progress=progress).learn(
            arguments.fixes,
            most=arguments.most,
            margin_days=arguments.margin_days,
            extra_signals=arguments.with_signal,
        )
    if arguments.json:
        print(json.dumps({key: getattr(lesson, key) for key in _JSON_FIELDS}))
    elif lesson.promoted:
        print(f"The new model, trained on {lesson.trained_on} fixes, is in use. {lesson.reason}")
    else:
        print(f"The current model stays. {lesson.reason}")
    return 0
